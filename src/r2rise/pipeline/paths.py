"""Where things live. A cached folder is named by a hash of all that its files depend on."""

import dataclasses
import functools
import re
from pathlib import Path
from typing import Any

from r2rise.files import value_digest

RESULTS = Path("results")
CACHE = RESULTS / ".cache"

# Raise a stage's version when a change to the code alters what the stage gives.
STAGE_VERSIONS = {
    "expert": 1,
    "recorded": 1,
    "imported": 1,
    "random_play": 1,
    "retrains": 1,
    "map": 1,
    "curves": 1,
    "curation": 1,
    "export": 1,
    "summary": 1,
    "figure": 1,
    "report": 1,
}


def folder_name(identifier: str) -> str:
    return re.sub("[/:]", "_", identifier)


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    """One cached folder. Parents enter `settings` by their keys; the label is only for people."""

    stage: str
    label: str
    settings: dict[str, Any]

    @functools.cached_property
    def key(self) -> str:
        readable = re.sub(r"[^A-Za-z0-9_]+", "-", self.label)[:80]
        return f"{readable}-{value_digest([self.stage, STAGE_VERSIONS[self.stage], self.settings])}"

    @property
    def folder(self) -> Path:
        return CACHE / self.stage / self.key

    def __truediv__(self, name: str) -> Path:
        return self.folder / name
