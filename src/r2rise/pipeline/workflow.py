"""What the Snakefile needs: each rule's inputs and resources, and the start and end of a run."""

import atexit
import contextlib
import os
import sys
import uuid
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from r2rise.config.study_file import from_snakemake
from r2rise.data.dataset import STORE
from r2rise.errors import ERROR_PREFIX, InputError, explained
from r2rise.files import remove
from r2rise.pipeline.jobs.environment import available_cores, job_environment
from r2rise.pipeline.jobs.warm import preload, warm_process
from r2rise.pipeline.layout import CACHE, STUDY_FILE, WARM_ADDRESS
from r2rise.pipeline.lock import lock_results
from r2rise.pipeline.monitor import Monitor
from r2rise.pipeline.nodes import BatchNode, Node
from r2rise.pipeline.plan import Plan
from r2rise.pipeline.progress import closing_message, outlook
from r2rise.pipeline.publish import Manifest, editing
from r2rise.pipeline.schedule import Job, Schedule
from r2rise.pipeline.shards import Shard, Workers
from r2rise.pipeline.study import freeze, load_study, thaw

CLUSTER_JOB_SECONDS = 600
PUBLISHING = CACHE / "publishing"


class Run:
    """It only reads Snakemake's settings. Most are not there yet while the Snakefile is read, so it asks late."""

    def __init__(self, workflow: Any) -> None:
        self.workflow = workflow
        # The jobs in Snakemake's graph, noted as it asks for their inputs or priority.
        self.asked: dict[Job, None] = {}
        self.ending = contextlib.ExitStack()
        self.publishing = PUBLISHING / uuid.uuid4().hex
        try:
            if STUDY_FILE not in os.environ:
                given = workflow.config_settings
                os.environ[STUDY_FILE] = freeze(load_study(given.configfiles, from_snakemake(given.config)))
            self.plan = Plan(thaw(os.environ[STUDY_FILE]))
            self.published = {str(self.plan.folder / name): name for name in self.plan.published}
        except InputError as error:
            sys.exit(f"{ERROR_PREFIX}{error}")
        atexit.register(self._say_what_was_not_run)

    @property
    def on_cluster(self) -> bool:
        return self.workflow.non_local_exec and not self.workflow.dryrun

    @cached_property
    def cores(self) -> int:
        return self.workflow.resource_settings.cores or available_cores()

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.plan, Workers(1, CLUSTER_JOB_SECONDS) if self.on_cluster else Workers(self.cores))

    def job(self, wildcards: Any) -> Job:
        shard = Shard(int(wildcards.start), int(wildcards.stop)) if hasattr(wildcards, "stop") else None
        self.asked[job := Job(self.plan.nodes[wildcards.key], shard)] = None
        return job

    def files(self, *stages: str) -> Callable[[Any], list[str]]:
        """An input function, for the files of a job's parents in these stages."""

        def inputs(wildcards: Any) -> list[str]:
            job = self.job(wildcards)
            if not (paths := self._outputs([node for node in job.node.parents if _kind(node) in stages])):
                return []
            if isinstance(job.node, BatchNode) and not job.node.experiment.is_command:
                paths = [path for path in paths if path.name != STORE]  # only exports read it
            # Snakemake would otherwise redo a finished job whenever a lost input is made again.
            kept = filter(Path.exists, paths) if job.is_done() else paths
            # A cached file's name says all that it depends on, so its age never matters.
            return [ancient(str(path)) for path in kept]

        return inputs

    def _outputs(self, nodes: list[Node]) -> list[Path]:
        return [path for job in self.schedule.jobs(dict.fromkeys(nodes)) for path in job.outputs]

    @cached_property
    def wanted(self) -> list[str]:
        """The published names that were asked for."""
        targets = self.workflow.dag_settings.targets
        named = [name for path, name in self.published.items() if path in targets]
        return named if named and "all" not in targets else list(self.plan.published)

    def results(self, wildcards: Any) -> list[str]:
        return list(map(str, self._outputs([self.plan.published[name][0] for name in self.wanted])))

    def published_results(self, wildcards: Any) -> list[str]:
        """The cached results, and the publishing job unless their copies are current."""
        plan, manifest = self.plan, Manifest.read(self.plan.folder)
        current = all(plan.edition.is_current(name, plan.folder, manifest) for name in self.wanted)
        return self.results(wildcards) + ([] if current else [f"{self.publishing}.done"])

    def priority(self, wildcards: Any) -> float:
        return self.schedule.priority(self.job(wildcards))

    def threads(self, wildcards: Any) -> int:
        """A cluster would keep a wide job waiting, which a recording is not worth."""
        node = self.job(wildcards).node
        return 1 if node.stage == "recorded" and (self.on_cluster or self.workflow.remote_exec) else node.threads

    def minutes(self, wildcards: Any, attempt: int) -> int:
        """Generous, since the estimate is for one kind of processor, and doubled at each retry."""
        return int((10 + 5 * self.job(wildcards).seconds / 60) * 2 ** (attempt - 1))

    def megabytes(self, wildcards: Any, attempt: int) -> int:
        return self.job(wildcards).megabytes * 2 ** (attempt - 1)

    def gpus(self, wildcards: Any, attempt: int) -> int | None:
        """Only a cluster hands GPUs out. On a workstation, jobs share them (see jobs/environment.py)."""
        return (
            1 if self.on_cluster and self.plan.config.device == "cuda" and self.job(wildcards).node.uses_gpu else None
        )

    @property
    def command_resources(self) -> dict[str, Callable[..., Any]]:
        """What `command.resources` sets goes over what any retrain gets."""
        usual: dict[str, Any] = {"mem_mb": self.megabytes, "runtime": self.minutes, "gpu": self.gpus}

        def resource(name: str) -> Callable[..., Any]:
            def value(wildcards: Any, attempt: int) -> Any:
                node = self.job(wildcards).node
                assert isinstance(node, BatchNode)
                given = node.experiment.config.command.resources
                return given[name] if name in given else usual[name](wildcards, attempt) if name in usual else None

            return value

        names = {name for each in self.plan.experiments for name in each.config.command.resources}
        return {name: resource(name) for name in sorted(names - {"threads"} | usual.keys())}

    def _to_do(self) -> list[Job]:
        return [job for job in self.asked if not job.is_done()]

    def _outlook(self) -> str:
        return outlook(self.plan, self._to_do(), self.cores)

    def _say_what_was_not_run(self) -> None:
        """Snakemake has no hook for a dry run, or for a run with nothing to do."""
        if self.asked and self.workflow.output_settings.dryrun:
            print(self._outlook())
        elif self.asked and not (self._to_do() or self.workflow.remote_exec):
            print(closing_message(self.plan), file=sys.stderr)

    def start(self) -> None:
        atexit.unregister(self._say_what_was_not_run)
        plan, quiet = self.plan, "all" in map(str, self.workflow.output_settings.quiet or ())
        try:
            if self.on_cluster:
                _require_quotable(Path.cwd())
            self.ending.enter_context(lock_results())
            remove(PUBLISHING)
            message = self._outlook()
            with editing(plan.folder) as manifest:
                manifest.started = [key for origin in plan.edition.origins.values() for key in origin.uses]
                manifest.inputs = plan.study.inputs(plan.nodes.values())
                manifest.write(plan.folder)
        except (InputError, OSError) as error:
            sys.exit(f"{ERROR_PREFIX}{error if isinstance(error, InputError) else explained(error)}")
        os.environ.update(job_environment())
        if self.on_cluster or self.workflow.deployment_settings.deployment_method:
            os.environ.pop(WARM_ADDRESS, None)  # jobs run on other hosts, or under another Python
        elif WARM_ADDRESS not in os.environ:
            os.environ.update(self.ending.enter_context(warm_process()))
        preload(os.environ, (module for job in reversed(self._to_do()) for module in job.node.imports))
        if not quiet:
            print(message, file=sys.stderr)
        workers = self.workflow.resource_settings.nodes or 1 if self.on_cluster else self.cores
        self.monitor = Monitor(plan, self._to_do(), workers, self.publishing.with_suffix(".txt"), quiet=quiet)
        self.monitor.start(hush=not self.workflow.output_settings.verbose)

    def finish(self, *, succeeded: bool) -> None:
        with self.ending:
            self.monitor.stop(succeeded=succeeded)
            if succeeded:
                print(closing_message(self.plan), file=sys.stderr)


def _kind(node: Node) -> str:
    return f"{node.stage} retrains" if node.function == "retrain" else node.stage


def _require_quotable(folder: Path) -> None:
    """Snakemake gives a cluster's shell this path as Python would write it."""
    if "\\" in repr(str(folder)) or ("'" in str(folder) and {"$", "`"} & set(str(folder))):
        raise InputError(f"Snakemake cannot pass the quotes in {folder} to a cluster. Rename it, or use --directory.")
