"""What each retrain leaves behind. docs/results.md gives the stored layout."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from r2rise import archive
from r2rise.errors import DamagedCacheError

# The `failure` of a trial that keeps nothing, which is how a plan leaves out a retrain that it no longer needs.
SKIPPED = "the mask keeps nothing"


class Trial(NamedTuple):
    """One retrain to do. `name` seeds initialisation and batches; trials that are compared in pairs share one."""

    mask: np.ndarray
    name: tuple[object, ...]
    # The seed of each evaluation episode.
    episodes: tuple[int, ...] = ()


@dataclasses.dataclass
class Records:
    """Arrays with a row for each retrain. A failed one has its reason in `failure`, and NaN for returns."""

    masks: np.ndarray  # (retrains, snippets), True where kept
    agreement: np.ndarray  # (retrains, snippets)
    returns: np.ndarray  # (retrains, episodes)
    timed_out: np.ndarray  # (retrains, episodes)
    failure: np.ndarray
    seconds: np.ndarray  # (retrains, 2): training, then evaluation and agreement
    curves: np.ndarray  # (retrains, points, 2): environment steps and mean return
    # (retrains, episodes): steps played. Zeros where they were not counted.
    lengths: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))

    def __post_init__(self) -> None:
        if self.lengths.ndim == 1:
            self.lengths = np.zeros(self.returns.shape, int)

    def __len__(self) -> int:
        return len(self.masks)

    def __getitem__(self, rows: Any) -> "Records":
        return Records(**{name: array[rows] for name, array in vars(self).items()})

    @property
    def succeeded(self) -> np.ndarray:
        return self.failure == ""

    @property
    def attempted(self) -> np.ndarray:
        return self.failure != SKIPPED

    @property
    def scores(self) -> np.ndarray:
        """Mean return of each retrain."""
        return self.returns.mean(axis=1)

    def with_agreement(self) -> "Records":
        """Policies that can give no agreement get zeros, which tell an estimator nothing."""
        if self.agreement.shape[1]:
            return self
        return dataclasses.replace(self, agreement=np.zeros(self.masks.shape, np.float32))

    @classmethod
    def join(cls, parts: Iterable["Records"]) -> "Records":
        columns = {field.name: [] for field in dataclasses.fields(cls)}  # type: ignore[var-annotated]
        for part in parts:
            for name, column in columns.items():
                column.append(getattr(part, name))
        points = max(curves.shape[1] for curves in columns["curves"])
        # A failed retrain has no learning curve.
        columns["curves"] = [c if c.shape[1] else np.full((len(c), points, 2), np.nan) for c in columns["curves"]]
        return cls(**{name: np.concatenate(column) for name, column in columns.items()})

    def save(self, path: Path, *, first: int, demos: str) -> None:
        arrays = vars(self) | {"masks": np.packbits(self.masks, axis=1)}
        archive.save(path, {"first": first, "snippets": self.masks.shape[1], "demos": demos}, **arrays)


def read_shard(path: Path) -> tuple[dict[str, Any], Records]:
    facts, arrays = archive.load(path)
    if missing := {field.name for field in dataclasses.fields(Records)} - {*arrays, "lengths"}:
        raise DamagedCacheError(path, f"it lacks {sorted(missing)}")
    arrays["masks"] = np.unpackbits(arrays["masks"], axis=1, count=facts["snippets"]).view(bool)
    return facts, Records(**arrays)


def read_blocks(shards: list[Path], count: int, demos: str, size: int) -> Iterator[Records]:
    """Retrains 0 to count in equal blocks of at most `size`, however they were cut into shards."""
    blocks = -(-count // size)
    edges = [count * (i + 1) // blocks for i in range(blocks)]
    waiting: list[Records] = []
    reached = 0
    for path in shards:
        facts, records = read_shard(path)
        if facts["demos"] != demos:
            raise DamagedCacheError(path, "it was trained on other demonstrations")
        if path.stem != f"{facts['first']}-{facts['first'] + len(records)}":
            raise DamagedCacheError(path, "it holds other retrains than its name says")
        while edges and reached < (stop := min(edges[0], facts["first"] + len(records))):
            waiting.append(records[reached - facts["first"] : stop - facts["first"]])
            reached = stop
            if reached == edges[0]:
                yield Records.join(waiting)
                waiting, edges = [], edges[1:]
