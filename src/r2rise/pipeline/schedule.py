"""A plan's nodes as jobs: a shard of a batch, or the whole of any other node."""

import dataclasses
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from r2rise.files import files_in
from r2rise.pipeline.given_files import paths_in
from r2rise.pipeline.nodes import BatchNode, Node, SourceNode
from r2rise.pipeline.plan import Plan
from r2rise.pipeline.shards import Shard, Workers

STARTUP_SECONDS = 0.15


@dataclasses.dataclass(frozen=True)
class Job:
    node: Node
    shard: Shard | None = None

    @cached_property
    def outputs(self) -> list[Path]:
        return [self.node / self.shard.name] if self.shard else self.node.outputs

    @cached_property
    def log(self) -> Path:
        return self.outputs[0].with_suffix(".txt") if self.shard else self.node / "log.txt"

    @property
    def retrains(self) -> int:
        return self.shard.stop - self.shard.start if self.shard else 0

    @property
    def seconds(self) -> float:
        return STARTUP_SECONDS + self.node.seconds * (self.retrains or 1)

    @property
    def megabytes(self) -> int:
        """The libraries, and the files that the job holds in memory. Files not made yet count once they exist."""
        # Retrain records are read a block at a time.
        files = [node / name for node in self.node.parents for name in node.files if name.endswith((".npz", ".bin"))]
        copies = 3
        if isinstance(self.node, SourceNode) and self.node.stage == "imported":
            # A compressed file of images grows many times over when read.
            files, copies = [file for path in paths_in(self.node.source.config.demos) for file in files_in(path)], 20
        return int(min(2000 + copies * sum(file.stat().st_size for file in files if file.exists()) / 1e6, 64_000))

    def is_done(self) -> bool:
        return all(path.exists() for path in self.outputs)


class Schedule:
    """A batch is cut into shards once, around what the cache holds at the time."""

    def __init__(self, plan: Plan, workers: Workers) -> None:
        self.plan, self.workers = plan, workers
        self._jobs: dict[Node, list[Job]] = {}

    def jobs(self, nodes: Iterable[Node]) -> list[Job]:
        return [job for node in nodes for job in self._jobs_of(node)]

    def _jobs_of(self, node: Node) -> list[Job]:
        if node not in self._jobs:
            shards = node.cover(self.workers) if isinstance(node, BatchNode) else [None]
            self._jobs[node] = [Job(node, shard) for shard in shards]
        return self._jobs[node]

    def missing(self, nodes: Iterable[Node]) -> list[Job]:
        """The jobs that have to run for these nodes to be whole."""
        found: dict[Node, list[Job]] = {}
        waiting = list(nodes)
        while waiting:
            if (node := waiting.pop()) not in found:
                found[node] = [job for job in self._jobs_of(node) if not job.is_done()]
                waiting += node.parents if found[node] else []
        return [job for jobs in found.values() for job in jobs]

    def priority(self, job: Job) -> float:
        """The head of the longest chain goes first, so that no core is left waiting at the end."""
        return job.seconds + self.seconds_after[job.node.key]

    @cached_property
    def seconds_after(self) -> dict[str, float]:
        """By key, the longest chain of work that waits for a node."""
        after = dict.fromkeys(self.plan.nodes, 0.0)
        for key, node in reversed(self.plan.nodes.items()):
            chain = after[key] + node.seconds * (node.batch.count if isinstance(node, BatchNode) else 1)
            after |= {parent.key: max(after[parent.key], chain) for parent in node.parents}
        return after
