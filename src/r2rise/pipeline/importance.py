"""The importance map: one pass over the retrains, in memory that does not grow with their agreement."""

import collections
import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import bdtrc

from r2rise import archive
from r2rise.attribution.estimators import ESTIMATORS, Fit
from r2rise.attribution.holdout import Holdout
from r2rise.attribution.records import Records
from r2rise.data.dataset import Dataset
from r2rise.data.snippets import Snippets
from r2rise.errors import InputError
from r2rise.pipeline.tables import write_table

# Retrains in a block.
BLOCK = 500


@dataclasses.dataclass
class Map:
    facts: dict[str, Any]
    score: np.ndarray
    stderr: np.ndarray
    # The paper's formula on the same retrains, for comparison.
    rise: np.ndarray
    # Mean agreement a frame, among the policies that were not trained on the snippet.
    dropped_agreement: np.ndarray
    # For each retrain: its level, mean return, and the variance that its finite episodes add to that mean.
    levels: np.ndarray
    returns: np.ndarray
    episode_noise: np.ndarray

    @classmethod
    def load(cls, path: Path) -> "Map":
        facts, arrays = archive.load(path)
        return cls(facts, **arrays)

    def save(self, path: Path) -> None:
        archive.save(path, self.facts, **{name: value for name, value in vars(self).items() if name != "facts"})


def fit_map(blocks: Iterable[tuple[int, Records]], lengths: np.ndarray, estimator: str) -> Map:
    """`blocks` pairs a level with retrains of that level; `lengths` has each snippet's frames."""
    checks = {name: Holdout(Fit(ESTIMATORS[name], len(lengths))) for name in {estimator, "rise"}}
    failures = _Failures(len(lengths))
    dropped_sum, dropped_count = np.zeros((2, len(lengths)))
    per_retrain: list[np.ndarray] = []
    timed_out = episodes = 0
    for level, block in blocks:
        failures.add(block)
        good = block if block.succeeded.all() else block[block.succeeded]
        if len(good) < 2:
            continue
        for check in checks.values():
            check.add(good.masks, good.returns, good.agreement)
        dropped_sum += (good.agreement * ~good.masks).sum(axis=0)
        dropped_count += (~good.masks).sum(axis=0)
        played = good.returns.shape[1]
        per_retrain.append(
            np.array([np.full(len(good), level), good.scores, good.returns.var(axis=1) / max(played - 1, 1)])
        )
        timed_out, episodes = timed_out + good.timed_out.sum(), episodes + good.timed_out.size
    if not per_retrain:
        raise InputError(
            f"{failures.reasons.total()} of {failures.retrains} retrains failed, which leaves no map. "
            f"The commonest cause: {failures.reasons.most_common(1)[0][0]}"
        )

    predictions = {name: check.result() for name, check in checks.items()}
    fit, prediction = checks[estimator].fit, predictions[estimator]
    score, stderr = fit.scores, fit.standard_errors
    if not fit.estimator.in_return_units:
        score = score * prediction.scale
        stderr = np.hypot(stderr * prediction.scale, score * prediction.scale_error)
    facts = {
        "estimator": estimator,
        "retrains": failures.retrains,
        "signal": prediction.has_signal,
        "held_out": {
            name: {"mean": p.correlation, "low": p.low, "high": p.high} for name, p in sorted(predictions.items())
        },
        "failures": failures.facts(),
        "episodes_at_step_limit": float(timed_out / episodes),
    }
    dropped = np.divide(
        dropped_sum, dropped_count * lengths, out=np.full(len(lengths), np.nan), where=dropped_count > 0
    )
    return Map(facts, score, stderr, checks["rise"].fit.scores, dropped, *np.hstack(per_retrain))


def write_tables(folder: Path, found: Map, frames: Dataset, snippets: Snippets) -> None:
    planted = (
        {} if frames.planted is None else {"planted": snippets.total(frames.planted.astype(int)) / snippets.lengths}
    )
    columns = {"score": found.score, "stderr": found.stderr, "dropped_agreement": found.dropped_agreement}
    write_table(folder / "importance.csv", snippets.columns | columns | planted)

    def by_episode(values: np.ndarray) -> np.ndarray:
        return np.bincount(snippets.episode, values)

    count = by_episode(np.ones(len(snippets)))
    mean = by_episode(found.score) / count
    order = np.argsort(-mean, kind="stable")
    episodes = {
        "episode": np.arange(len(count)),
        "frames": by_episode(snippets.lengths).astype(int),
        "mean_score": mean,
        "total_score": by_episode(found.score),
        "return": np.full(len(count), np.nan) if frames.rewards is None else by_episode(snippets.total(frames.rewards)),
    }
    write_table(
        folder / "episodes.csv", {"rank": range(1, len(order) + 1)} | {k: v[order] for k, v in episodes.items()}
    )


class _Failures:
    """Counts failed retrains, and finds snippets that they kept more often than chance would have it."""

    def __init__(self, snippets: int) -> None:
        self.reasons: collections.Counter[str] = collections.Counter()
        self.retrains, self.expected = 0, 0.0
        self.kept = np.zeros(snippets, int)

    def add(self, block: Records) -> None:
        failed = ~block.succeeded
        self.retrains += len(block)
        self.reasons.update(block.failure[failed].tolist())
        self.kept += block.masks[failed].sum(axis=0)
        self.expected += block.masks[failed].sum() / len(self.kept)

    def facts(self) -> dict[str, Any]:
        count = self.reasons.total()
        chance = bdtrc(self.kept - 1, count, self.expected / count) if count else np.ones(len(self.kept))
        suspects = np.flatnonzero(chance < 0.01 / len(self.kept))
        return {"count": count, "reasons": dict(self.reasons.most_common(5)), "suspect_snippets": suspects.tolist()}
