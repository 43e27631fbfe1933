"""Counting failed retrains, and finding the snippets that they kept more often than chance would have it."""

import collections
from typing import Any

import numpy as np
import scipy

from r2rise.attribution.records import Records
from r2rise.errors import InputError


class Failures:
    def __init__(self, snippets: int) -> None:
        self.reasons: collections.Counter[str] = collections.Counter()
        self.retrains, self.expected = 0, 0.0
        self.kept = np.zeros(snippets, int)

    def add(self, block: Records) -> None:
        failed = block.attempted & ~block.succeeded
        self.retrains += int(block.attempted.sum())
        self.reasons.update(block.failure[failed].tolist())
        self.kept += block.masks[failed].sum(axis=0)
        self.expected += block.masks[failed].sum() / len(self.kept)

    def facts(self) -> dict[str, Any]:
        count = self.reasons.total()
        chance = scipy.special.bdtrc(self.kept - 1, count, self.expected / count) if count else np.ones(len(self.kept))
        suspects = np.flatnonzero(chance < 0.01 / len(self.kept))
        return {"count": count, "reasons": dict(self.reasons.most_common(5)), "suspect_snippets": suspects.tolist()}

    def error(self) -> InputError:
        return InputError(
            f"{self.reasons.total()} of {self.retrains} retrains failed, which leaves no map. "
            f"The commonest cause: {self.reasons.most_common(1)[0][0]}"
        )
