"""r2rise run: check the study, then hand it to Snakemake."""

import argparse
import contextlib
import difflib
import gc
import io
import logging
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from r2rise.errors import InputError
from r2rise.pipeline.layout import CACHE, RESULTS, STUDY_FILE, WARM_ADDRESS, project_folder

if TYPE_CHECKING:
    from r2rise.pipeline.study import Study

MORE = """
  --cores N             cores to use (default: all)
  --dry-run             print the jobs, retrains and hours, and stop
  --profile slurm       run the jobs on a SLURM cluster

A TARGET, such as results/study/Pendulum-v1/bc/importance.csv, asks for that file alone.
Any other argument goes to Snakemake: see `snakemake --help`.

examples:
  r2rise run                                              the default study
  r2rise run --config env=Pendulum-v1 demos=my_demos.npz  your demonstrations
  r2rise run --configfile study.yaml --config bc.steps=2000
"""
ONLY_CORES = re.compile(r"((--cores|-c)[ =]?(\d+|all))?")
RETRAINING_RULES = ("retrain_masks", "retrain_search", "retrain_check", "retrain_curves")


def add_study_arguments(parser: argparse.ArgumentParser) -> None:
    lists: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument("--configfile", type=Path, metavar="FILE", help="study files; later ones win", **lists)
    parser.add_argument("--config", metavar="KEY=VALUE", help="settings, which go over the files", **lists)
    parser.add_argument("--directory", type=Path, default=Path(), metavar="DIR", help="the folder that holds results/")
    # Snakemake's other spellings.
    parser.add_argument("--configfiles", dest="configfile", type=Path, help=argparse.SUPPRESS, **lists)
    parser.add_argument("-C", dest="config", help=argparse.SUPPRESS, **lists)
    parser.add_argument("-d", dest="directory", type=Path, default=Path(), help=argparse.SUPPRESS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "r2rise run [TARGET ...] [options]"
    parser.formatter_class, parser.epilog = argparse.RawDescriptionHelpFormatter, MORE.removeprefix("\n")
    add_study_arguments(parser)


@contextlib.contextmanager
def study_of(options: argparse.Namespace) -> Iterator["Study"]:
    """The study that the options give, from inside its working directory."""
    from r2rise.config.study_file import parse_settings
    from r2rise.pipeline.study import load_study

    for file in options.configfile:
        if not file.exists() and file.parts[:1] == (RESULTS.name,):
            raise InputError(f"--configfile takes every word after it, so put the target {file} before it.")
    files, given = [file.absolute() for file in options.configfile], parse_settings(options.config)
    options.directory.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(options.directory):
        yield load_study(files, given)


def run(options: argparse.Namespace) -> None:
    from r2rise.pipeline.jobs.warm import preload, warm_process

    gc.disable()
    idle = {"-n", "--dry-run", "--dryrun"} & set(options.for_snakemake)
    # The jobs' libraries load on another core while the study and Snakemake do.
    with contextlib.ExitStack() as stack:
        warm = {} if idle else stack.enter_context(warm_process())
        from r2rise.pipeline.study import freeze

        with study_of(options) as study:
            if ONLY_CORES.fullmatch(" ".join(options.for_snakemake)) and _says_it_is_done(study):
                return
            os.environ.pop(WARM_ADDRESS, None)
            os.environ.update(warm | {STUDY_FILE: freeze(study)})
        preload(warm, (module for env in study.envs.values() for module in env.imports))
        succeeded = _snakemake(options, study)
    sys.exit(0 if succeeded else 1)


def _says_it_is_done(study: "Study") -> bool:
    """Loading Snakemake takes twice as long as seeing that it would have nothing to do."""
    from r2rise.pipeline.plan import Plan
    from r2rise.pipeline.progress import closing_message

    if not (study.cache.parent / study.config.name).exists() or not (plan := Plan(study)).is_published():
        return False
    print(f"Nothing to be done: every result is up to date.\n{closing_message(plan)}", file=sys.stderr)
    return True


def _snakemake(options: argparse.Namespace, study: "Study") -> bool:
    from snakemake.cli import args_to_api, parse_args
    from snakemake.logging import logger
    from snakemake.settings.enums import Quietness

    with _stderr_only_on_failure():
        parser, parsed = parse_args(_snakemake_arguments(options))
    if parsed.configfile or parsed.config:
        raise InputError("give --config and --configfile in full, and on the command line, not in a profile.")
    with contextlib.chdir(options.directory):
        parsed.targets = [_below_results(target) for target in parsed.targets]
        _require_published(parsed.targets, study)
    if parsed.executor in (None, "local"):
        parsed.max_jobs_per_timespan = None  # its timers would keep the process alive after the last job
    if not parsed.verbose:
        logger.addFilter(_is_worth_saying)
    if parsed.dryrun and not (parsed.verbose or parsed.printshellcmds or _sets_quiet(options)):
        # Snakemake then counts the jobs without going through each, but hides the table of counts.
        parsed.quiet = {Quietness.RULES, Quietness.PROGRESS}
        logger.addFilter(_keep_a_dry_run_short)
    gc.freeze()
    gc.enable()
    return args_to_api(parsed, parser)


def _snakemake_arguments(options: argparse.Namespace) -> list[str]:
    project, given = project_folder(), []
    for before, word in zip(["", *options.for_snakemake], options.for_snakemake, strict=False):
        if (word == "--profile=slurm" or (before, word) == ("--profile", "slurm")) and not Path("slurm").exists():
            given.append(word.replace("slurm", str(project / "profiles" / "slurm")))
        elif word.startswith("retrain_masks:"):
            # What is set for the map's retrains holds for all of them, unless a later word says otherwise.
            given += [word.replace("retrain_masks", rule, 1) for rule in RETRAINING_RULES]
        else:
            given.append(word)
    own_cores = any(word.startswith(("--cores", "-c", "--jobs", "-j", "--profile")) for word in given)
    return [
        f"--snakefile={project / 'Snakefile'}",
        # Snakemake would look for one in the working directory first.
        f"--workflow-profile={project / 'profiles' / 'default' / 'config.yaml'}",
        *([f"--directory={options.directory}"] if options.directory != Path() else []),
        *([] if own_cores else ["--cores=all"]),
        *given,
    ]


@contextlib.contextmanager
def _stderr_only_on_failure() -> Iterator[None]:
    try:
        with contextlib.redirect_stderr(said := io.StringIO()):
            yield
    except SystemExit as error:
        if error.code:  # its usage, which comes first, is a hundred lines
            raise InputError(said.getvalue().strip().rpartition("error: ")[2].rpartition("\n")[2]) from None
        raise


def _below_results(target: str) -> str:
    """A published file is known to the workflow by one spelling of its path."""
    path, results = Path(target).resolve(), RESULTS.resolve()
    return str(RESULTS / path.relative_to(results)) if path.is_relative_to(results) else target


def _require_published(targets: list[str], study: "Study") -> None:
    from r2rise.pipeline.plan import Plan

    paths = [name for name in targets if Path(name).is_relative_to(RESULTS) and not Path(name).is_relative_to(CACHE)]
    if paths:
        plan = Plan(study)
        known = [str(plan.folder / name) for name in plan.published]
        if unknown := [path for path in paths if path not in known]:
            closest = difflib.get_close_matches(unknown[0], known, 3, 0)
            raise InputError(
                "\n  ".join([f"this study makes no {unknown[0]}. The nearest that it makes are:", *closest])
            )


def _sets_quiet(options: argparse.Namespace) -> bool:
    return any(word.startswith(("--quiet", "-q")) for word in options.for_snakemake)


def _keep_a_dry_run_short(record: logging.LogRecord) -> bool:
    if getattr(record, "event", None) == "run_info":
        print(record.getMessage())
    return getattr(record, "quietness", None) is None and getattr(record, "event", None) != "workflow_started"


def _is_worth_saying(record: logging.LogRecord) -> bool:
    routine = ("Assuming unrestricted", "Building DAG", "Using shell", "Provided cores", "Rules claiming", "Conda env")
    return not str(record.msg).startswith(routine)
