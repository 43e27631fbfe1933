"""One learner's findings on one dataset: all that figures, the report and the Python API read."""

import dataclasses
from typing import Any

from r2rise.attribution.steps import Finding, Table
from r2rise.data.dataset import Dataset
from r2rise.data.snippets import Snippets


@dataclasses.dataclass
class Results:
    env: str
    learner: str
    dataset: Dataset
    snippets: Snippets
    # By the name of the reduction. One that the study skips, or that the reader does not need, is absent.
    findings: dict[str, Finding]

    @property
    def summary(self) -> dict[str, Any]:
        return self.findings["summary"].facts

    def table(self, file: str) -> Table | None:
        return next((finding.tables[file] for finding in self.findings.values() if file in finding.tables), None)
