"""The r2rise command. It imports nothing heavy until a subcommand needs it."""

import argparse
import gc
import sys
from pathlib import Path

from r2rise import __version__
from r2rise.errors import ERROR_PREFIX, InputError
from r2rise.pipeline.paths import RESULTS

EXAMPLES = """examples:
  r2rise run                                              the default study
  r2rise run --config env=Pendulum-v1 demos=my_demos.npz  your demonstrations
  r2rise run --configfile study.yaml                      a study file
  r2rise run --configfile study.yaml --profile slurm      the same on a cluster
"""


def project_folder() -> Path:
    """Where the Snakefile is: inside a wheel, or at the top of a checkout."""
    packaged = Path(__file__).parents[1] / "project"
    return packaged if packaged.exists() else Path(__file__).parents[3]


def run(arguments: list[str]) -> None:
    from r2rise.pipeline.jobs.warm import warm_process

    project = project_folder()
    for i, argument in enumerate(arguments[1:], 1):
        if arguments[i - 1] == "--profile" and argument == "slurm" and not Path(argument).exists():
            arguments[i] = str(project / "profiles" / "slurm")
    own_cores = any(a.startswith(("--cores", "-c", "--jobs", "-j", "--profile")) for a in arguments)
    # Snakemake reads the command line again from here, when it applies a profile.
    sys.argv = [
        "snakemake",
        *([] if own_cores else ["--cores=all"]),
        f"--snakefile={project / 'Snakefile'}",
        *arguments,
    ]
    # torch loads on another core while Snakemake does.
    with warm_process("r2rise.pipeline.jobs.play", "r2rise.pipeline.jobs.reduce", "r2rise.learners.mlp"):
        gc.disable()
        from snakemake.cli import main as snakemake

        _read_study_files_first(arguments)
        gc.freeze()
        gc.enable()
        snakemake()


def _read_study_files_first(arguments: list[str]) -> None:
    """Snakemake's own complaint about bad YAML does not say where it is."""
    from r2rise.config.study_file import read_settings

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="*", type=Path, default=[])
    for file in parser.parse_known_args(arguments)[0].configfile:
        if not file.exists() and file.parts[:1] == (RESULTS.name,):
            raise InputError(f"--configfile takes every word after it, so put the target {file} before it.")
        read_settings(file)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="r2rise",
        description="Find which frames of your demonstrations help or hurt an imitation policy, by retraining.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="run a study; takes any Snakemake argument", add_help=False)
    estimate = commands.add_parser("estimate", help="time one retrain, and print a study's hours, memory and disk")
    estimate.add_argument("--configfile", nargs="+", default=[], metavar="FILE", help="as for run")
    estimate.add_argument("--config", nargs="+", default=[], metavar="KEY=VALUE", help="as for run")
    estimate.add_argument("--cores", type=int, help="cores that the study will have (default: all here)")
    inspect = commands.add_parser("inspect", help="print what a file of demonstrations holds")
    inspect.add_argument("file", type=Path)
    cache = commands.add_parser("cache", help="show what the cache holds, and remove what no current study uses")
    cache.add_argument("--clean", action="store_true", help="list what would be deleted, ask, then delete it")
    cache.add_argument("--yes", action="store_true", help="with --clean, do not ask")
    for command in (estimate, cache):
        command.add_argument("--directory", type=Path, default=Path(), help="the folder that holds results/")
    try:
        run(sys.argv[2:]) if sys.argv[1:2] == ["run"] else _dispatch(parser.parse_args())
    except InputError as error:
        sys.exit(f"{ERROR_PREFIX}{error}")


def _dispatch(options: argparse.Namespace) -> None:
    if options.command == "inspect":
        from r2rise.data.inspect import describe

        print(describe(options.file))
    elif options.command == "estimate":
        from r2rise.pipeline.estimate import estimate

        estimate(options.configfile, options.config, options.directory, options.cores)
    else:
        from r2rise.pipeline.cache import show_and_clean

        show_and_clean(options.directory, clean=options.clean, ask=not options.yes)
