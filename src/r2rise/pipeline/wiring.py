"""What the Snakefile needs: the checked study, each rule's inputs and resources, and the run's messages."""

import contextlib
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from snakemake.io import ancient
from snakemake_interface_executor_plugins import utils as command_line

from r2rise.errors import ERROR_PREFIX, InputError
from r2rise.pipeline import costs, publish
from r2rise.pipeline.frozen import freeze, thaw
from r2rise.pipeline.graph import Graph, Step
from r2rise.pipeline.jobs import WARM_ADDRESS
from r2rise.pipeline.jobs.environment import tune_malloc
from r2rise.pipeline.jobs.warm import warm_process
from r2rise.pipeline.lock import lock_results
from r2rise.pipeline.paths import CACHE, folder_name
from r2rise.pipeline.plan import Batch
from r2rise.pipeline.progress import Progress, closing_message, failure_message
from r2rise.pipeline.shards import Shard, Workers
from r2rise.pipeline.study import load_study

CLUSTER_JOB_SECONDS = 600


def _quote_paths_for_the_shell() -> None:
    """Snakemake quotes a cluster job's arguments with repr(), which breaks on a folder name with a quote in it."""
    original = command_line.format_cli_value

    def quoted(value: Any, quote: bool = False, base64_encode: bool = False) -> str:
        is_path = quote and not base64_encode and isinstance(value, str) and value.startswith("/")
        return shlex.quote(value) if is_path else original(value, quote, base64_encode)

    command_line.format_cli_value = quoted


class Wiring:
    def __init__(self, workflow: Any, project: Path) -> None:
        _quote_paths_for_the_shell()
        self.workflow = workflow
        self.running = contextlib.ExitStack()
        self.covers: dict[Batch, list[Path]] = {}
        try:
            self.graph = Graph(self._start(project) if workflow.is_main_process else thaw())
        except InputError as error:
            sys.exit(f"{ERROR_PREFIX}{error}")
        self.published = {str(target): source for target, source in self.graph.published.items()}
        self.progress = Progress(workflow, self.seconds)

    def _start(self, project: Path) -> Any:
        settings = self.workflow.config_settings
        study = load_study(settings.configfiles, settings.config, project)
        real = not self.workflow.output_settings.dryrun
        if real:
            self.lock = lock_results()
        freeze(study, current=real)
        # Cluster jobs read the frozen study, so Snakemake need not pass these through a shell to them.
        settings.configfiles, settings.config_args = [], None
        return study

    def step(self, wildcards: Any) -> Step:
        return self.graph.steps[CACHE / wildcards.stage / wildcards.key]

    def inputs(self, wildcards: Any) -> list[str]:
        """A cached file's name says all that it depends on, so its age never matters."""
        step = self.step(wildcards)
        if not self.workflow.is_main_process:
            return []  # the main process has seen to them, and shards are only planned there
        shards = [shard for batch in step.batches for shard in self._cover(batch)]
        paths = [*step.files, *shards]
        if hasattr(wildcards, "stop") and (step.node / Shard(wildcards.start, wildcards.stop).name).exists():
            # Snakemake would otherwise redo finished retrains whenever a lost input is made again.
            paths = [path for path in paths if path.exists()]
        return [ancient(str(path)) for path in paths]

    def _cover(self, batch: Batch) -> list[Path]:
        if batch not in self.covers:
            cores = self.workflow.resource_settings.cores or 1
            self.covers[batch] = batch.cover(Workers(1, CLUSTER_JOB_SECONDS) if self.on_cluster else Workers(cores))
        return self.covers[batch]

    @property
    def on_cluster(self) -> bool:
        plugin = self.workflow.executor_plugin
        return bool(plugin and plugin.common_settings.non_local_exec and not self.workflow.dryrun)

    def gpus(self, wildcards: Any) -> int | None:
        """Only a cluster hands GPUs out. On a workstation, jobs share them (see jobs/environment.py)."""
        return 1 if self.on_cluster and self.graph.config.device == "cuda" else None

    def seconds(self, wildcards: Any) -> float:
        if not hasattr(wildcards, "stage"):
            return 0.1
        retrains = int(wildcards.stop) - int(wildcards.start) if hasattr(wildcards, "stop") else 1
        return self.step(wildcards).seconds * retrains + costs.STARTUP_SECONDS * hasattr(wildcards, "stop")

    def priority(self, wildcards: Any) -> float:
        """The head of the longest chain goes first, so that no core is left waiting at the end."""
        return self.seconds(wildcards) + self.graph.seconds_after[self.step(wildcards).node.folder]

    def minutes(self, wildcards: Any, attempt: int) -> int:
        """Generous, since the estimate is for one kind of processor, and doubled at each retry."""
        return int((10 + 5 * self.seconds(wildcards) / 60) * 2 ** (attempt - 1))

    def megabytes(self, wildcards: Any, attempt: int) -> int:
        step = self.step(wildcards)
        # A compressed file of images grows many times over when read.
        data, copies = ([Path(str(step.owner.config.demos))], 20) if step.node.stage == "imported" else (step.files, 3)
        return int(min(costs.megabytes(data, copies), 64_000) * 2 ** (attempt - 1))

    def expert_threads(self, wildcards: Any) -> int:
        """ALE steps each game on a thread, and a CNN's updates take two."""
        facts = self.step(wildcards).owner.facts
        return 8 if facts.game else 2 if facts.images else 1

    def recording_threads(self, wildcards: Any) -> int:
        """A workstation has nothing else to do meanwhile; a cluster would keep a wide job waiting."""
        workstation = self.workflow.is_main_process and not self.on_cluster
        return 8 if workstation and self.step(wildcards).owner.facts.game else 1

    def publishable(self, *, folders: bool) -> str:
        """A pattern for the published files, or folders, below the results."""
        names = [re.escape(name) for name, source in self.published.items() if bool(source.suffix) != folders]
        return "|".join(names) or "(?!)"

    def source(self, wildcards: Any) -> str:
        return str(self.published[wildcards.published])

    def stamp(self, wildcards: Any) -> str:
        return str(publish.stamp(self.published[wildcards.published], Path(wildcards.published)))

    def on_start(self) -> None:
        folders = [self.graph.folder / folder_name(env) for env in self.graph.config.env]
        self.graph.folder.mkdir(exist_ok=True)
        publish.withdraw_stale(self.graph.published, folders)
        if self.on_cluster or self.workflow.deployment_settings.deployment_method:
            os.environ.pop(WARM_ADDRESS, None)  # jobs run on other hosts, or under another Python
            tune_malloc()
        else:
            self.running.enter_context(warm_process())
        if not self.on_cluster:
            # It spares a cluster's queue, and its timer keeps the process alive for a second after the last job.
            self.workflow.scheduler.job_rate_limiter = None
        self.progress.start()
        self.running.callback(self.progress.stop)

    def on_success(self) -> None:
        self.running.close()
        print(closing_message(self.graph), file=sys.stderr)

    def on_error(self) -> None:
        self.running.close()
        print(
            failure_message([Path(log) for job in self.workflow.scheduler.failed for log in job.log]), file=sys.stderr
        )
