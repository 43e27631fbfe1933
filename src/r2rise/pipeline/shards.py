"""Cutting a batch of retrains into jobs, around whatever the cache already holds."""

import dataclasses
import math
import re
from pathlib import Path
from typing import NamedTuple

# Below this, starting a job costs more than sharing the work saves.
SHORTEST_JOB_SECONDS = 1


class Shard(NamedTuple):
    start: int
    stop: int

    @property
    def name(self) -> str:
        return f"{self.start}-{self.stop}.npz"


@dataclasses.dataclass(frozen=True)
class Workers:
    """How many jobs run at once, and how long one should last."""

    count: int = 1
    job_seconds: float = 90


def stored_shards(folder: Path) -> list[Shard]:
    matches = (re.fullmatch(r"(\d+)-(\d+)\.npz", path.name) for path in folder.glob("*.npz"))
    return sorted(Shard(int(match[1]), int(match[2])) for match in matches if match)


def cover(count: int, stored: list[Shard], *, stack: int, seconds: float, workers: Workers) -> list[Shard]:
    """Shards that hold retrains 0 to count: stored ones where there are any, and new ones in the gaps."""
    shards, reached = [], 0
    for shard in [*sorted(stored, key=lambda s: (s.start, -s.stop)), Shard(count, count)]:
        if reached < min(shard.start, count):
            shards += _split(reached, min(shard.start, count), stack, seconds, workers)
            reached = min(shard.start, count)
        if reached < min(shard.stop, count):
            shards.append(shard)
            reached = shard.stop
    return shards


def stacks(start: int, stop: int, stack: int) -> list[range]:
    """Cut only at multiples of `stack`, so that which networks train together does not depend on the cores."""
    edges = [start, *range(start - start % stack + stack, stop, stack), stop]
    return list(map(range, edges, edges[1:]))


def _split(start: int, stop: int, stack: int, seconds: float, workers: Workers) -> list[Shard]:
    parts, work = stacks(start, stop, stack), (stop - start) * seconds
    jobs = math.ceil(work / workers.job_seconds / workers.count) * workers.count
    jobs = max(1, min(jobs, len(parts), int(work / SHORTEST_JOB_SECONDS)))
    edges = [parts[i * len(parts) // jobs].start for i in range(jobs)]
    return list(map(Shard, edges, [*edges[1:], stop]))
