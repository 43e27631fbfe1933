"""The two kinds of step in a study, apart from where they run and where their results are kept.

A batch retrains: masks in, a record for each mask out. A reduction turns records into a finding.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from r2rise import archive
from r2rise.attribution.records import Records, Trial
from r2rise.data.dataset import Dataset
from r2rise.data.snippets import Snippets

# A table's columns by name.
Table = dict[str, Any]
# From a retrain's number to its trial.
Trials = Callable[[int], Trial]


@dataclasses.dataclass
class Finding:
    """What a reduction gives: JSON facts, arrays, and the tables to publish, by file name."""

    facts: dict[str, Any]
    arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    tables: dict[str, Table] = dataclasses.field(default_factory=dict)

    def save(self, path: Path) -> None:
        columns = {f"{file}/{name}": column for file, table in self.tables.items() for name, column in table.items()}
        archive.save(path, self.facts, **self.arrays, **columns)

    @classmethod
    def load(cls, path: Path) -> "Finding":
        facts, stored = archive.load(path)
        finding = cls(facts)
        for key, values in stored.items():
            file, _, name = key.rpartition("/")
            (finding.tables.setdefault(file, {}) if file else finding.arrays)[name] = values
        return finding


class Evidence(Protocol):
    """The demonstrations of one environment, and the results of the steps that a step is declared to follow."""

    @property
    def dataset(self) -> Dataset: ...

    @property
    def snippets(self) -> Snippets: ...

    def blocks(self, batch: "Batch", size: int) -> Iterator[Records]:
        """A batch's records in equal blocks of at most `size`."""
        ...

    def finding(self, reduction: "Reduction") -> Finding: ...

    def random_play(self) -> np.ndarray | None:
        """The scores of episodes of random actions, where there is a simulator."""
        ...


@dataclasses.dataclass(eq=False)
class Step:
    """Its results depend on the data, the learner, `name`, `options` and the steps that it comes `after`."""

    learner: str
    name: str
    options: dict[str, Any]
    after: Sequence["Step"]


@dataclasses.dataclass(eq=False)
class Batch(Step):
    """Retrains numbered from 0. Retrain i does not depend on `count`, so a larger batch reuses a smaller one's."""

    # The rule that runs it: map, search, check or curves.
    stage: str
    count: int
    # Evaluation episodes for each policy.
    episodes: int
    # A trial that keeps nothing is skipped.
    trials: Callable[[Evidence], Trials]


@dataclasses.dataclass(eq=False)
class Reduction(Step):
    compute: Callable[[Evidence], Finding]
    # The tables that it gives.
    tables: tuple[str, ...] = ()


def records_of(evidence: Evidence, batch: Batch) -> Records:
    return next(evidence.blocks(batch, batch.count))


def table_of(rows: Sequence[dict[str, Any]]) -> Table:
    """None, for a value that is unknown, becomes NaN."""
    return {name: np.array([np.nan if row[name] is None else row[name] for row in rows]) for name in rows[0]}
