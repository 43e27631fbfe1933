"""The cached folders of a study. Each is named by a hash of the settings, code and parents that it comes from."""

import dataclasses
import math
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from r2rise.attribution.steps import Batch, Reduction
from r2rise.files import remove, value_digest
from r2rise.pipeline import shards
from r2rise.pipeline.code import reached_from

if TYPE_CHECKING:
    from r2rise.pipeline.experiment import Experiment
    from r2rise.pipeline.source import Source
    from r2rise.pipeline.study import Study

# What a folder was made from, and the checksums of what is published from it.
RECORD, FINDING = "settings.json", "finding.npz"


@dataclasses.dataclass(eq=False, kw_only=True)
class Node:
    study: "Study"
    # Which rule makes it, and the function in jobs/ that the rule calls.
    stage: str
    function: str
    # For people alone.
    label: str
    settings: dict[str, Any]
    # The modules that it runs, and users' import paths and files. What they import counts too.
    runs: Sequence[str]
    parents: Sequence["Node"] = ()
    # The rule's outputs, and the files that users get a copy of.
    files: Sequence[str] = ()
    published: Sequence[str] = ()
    # A guess, on one core.
    seconds: float = 0.5
    threads: int = 1
    uses_gpu: bool = False
    # The slow imports that its job will make.
    imports: Sequence[str] = ()

    @cached_property
    def code(self) -> dict[str, str]:
        return reached_from(self.runs, self.study.code)

    @cached_property
    def key(self) -> str:
        parents = [parent.as_parent for parent in self.parents]
        readable = re.sub(r"[^A-Za-z0-9_]+", "-", self.label)[:150]
        return f"{readable}-{value_digest([self.stage, self.settings, self.code, parents])}"

    @property
    def as_parent(self) -> str:
        return self.key

    @cached_property
    def folder(self) -> Path:
        return self.study.cache / self.stage / self.key

    def __truediv__(self, name: str) -> Path:
        return self.folder / name

    @property
    def outputs(self) -> list[Path]:
        return [self / name for name in self.files]

    def discard(self) -> None:
        for path in self.outputs:
            remove(path)


@dataclasses.dataclass(eq=False, kw_only=True)
class SourceNode(Node):
    source: "Source"


@dataclasses.dataclass(eq=False, kw_only=True)
class ExperimentNode(Node):
    experiment: "Experiment"


@dataclasses.dataclass(eq=False, kw_only=True)
class FindingNode(ExperimentNode):
    reduction: Reduction


@dataclasses.dataclass(eq=False, kw_only=True)
class ReportNode(Node):
    sources: Sequence["Source"]


@dataclasses.dataclass(eq=False, kw_only=True)
class BatchNode(ExperimentNode):
    """Shards of retrains, and `seconds` is for one retrain. Its count is in its children's hashes, but not its own."""

    batch: Batch

    @property
    def as_parent(self) -> str:
        return f"{self.key}, {self.batch.count}"

    @cached_property
    def folder(self) -> Path:
        return self.study.cache / "retrains" / self.key

    @property
    def stack(self) -> int:
        """How many train together. An even number of equal stacks keeps two cores busy to the end."""
        most, count = self.experiment.recipe.stack, self.batch.count
        return most if self.stage == "map" else max(1, math.ceil(count / (2 * math.ceil(count / most / 2 or 1))))

    def cover(self, workers: shards.Workers) -> list[shards.Shard]:
        stored = shards.stored_shards(self.folder)
        # Each run of a user's command is a job of its own.
        seconds = workers.job_seconds * workers.count if self.experiment.is_command else self.seconds
        return shards.cover(self.batch.count, stored, stack=self.stack, seconds=seconds, workers=workers)

    @property
    def outputs(self) -> list[Path]:
        return [self / shard.name for shard in self.cover(shards.Workers())]
