"""What the masks alone say about the returns: a few snippets that matter much, and many that matter a little.

Neither needs agreement, so both hold for any learner.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy

# A bound on the chance that some snippet stands out by luck. It is loose: that happens in about 1 map of 100.
FALSE_STANDOUT = 0.1
MOST_STANDOUTS = 50
# The search for standouts gives up this many nats of evidence below its best.
PATIENCE = 12.0
# Training noise always leaves some of the returns' variance unexplained.
MOST_EXPLAINED = 0.9
# Nor can it ever be shown that the masks explain less than this.
LEAST_EXPLAINED = 0.05


@dataclasses.dataclass
class MaskMatrix:
    """Masks as packed bits, in blocks of one level. All is centred within a block, so a level is never signal."""

    blocks: list[np.ndarray]
    snippets: int

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    @property
    def degrees_of_freedom(self) -> int:
        return len(self) - len(self.blocks)

    @property
    def share_kept(self) -> np.ndarray:
        return np.concatenate([np.bitwise_count(block).sum(axis=1) for block in self.blocks]) / self.snippets

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.cumsum([len(block) for block in self.blocks])[:-1])

    def select(self, rows: np.ndarray) -> "MaskMatrix":
        blocks = (block[chosen] for block, chosen in zip(self.blocks, self.split(rows), strict=True))
        return MaskMatrix([block for block in blocks if len(block)], self.snippets)

    def centre(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([part - part.mean(axis=0) for part in self.split(values)])

    def columns(self, snippets: np.ndarray) -> np.ndarray:
        bits = [block[:, snippets // 8] >> (7 - snippets % 8) & 1 for block in self.blocks]
        return self.centre(np.concatenate(bits).astype(float))

    def sum_kept(self, scores: np.ndarray) -> np.ndarray:
        """For each mask, the total score of the snippets that it keeps."""
        return np.concatenate([block @ scores.astype(np.float32) for block in self._unpacked()]).astype(float)

    def sum_over_masks(self, values: np.ndarray) -> np.ndarray:
        """For each snippet, the total centred value of the masks that keep it."""
        parts = self.split(self.centre(values).astype(np.float32))
        return sum((part @ block for part, block in zip(parts, self._unpacked(), strict=True)), np.zeros(self.snippets))

    def _unpacked(self) -> Iterator[np.ndarray]:
        return (np.unpackbits(block, axis=1, count=self.snippets).astype(np.float32) for block in self.blocks)


class Effects(NamedTuple):
    score: np.ndarray
    stderr: np.ndarray


def find_standouts(masks: MaskMatrix, returns: np.ndarray) -> np.ndarray:
    """Snippets whose own effect is beyond doubt, by forward selection.

    Several may hide each other, so the search goes on past a weak step, and keeps its most convincing beginning.
    """
    chosen: list[int] = []
    residual, share = masks.centre(returns), masks.share_kept
    evidence = [0.0]
    while len(chosen) < min(MOST_STANDOUTS, masks.degrees_of_freedom // 3, masks.snippets // 2):
        if evidence[-1] < max(evidence) - PATIENCE or np.abs(residual).max() <= 1e-9 * np.abs(returns).max():
            break
        sums = masks.sum_over_masks(residual)
        sums[chosen] = 0
        best = int(np.abs(sums).argmax())
        surprise = _surprise(residual * np.sign(sums[best]), share, abs(sums[best]))
        evidence.append(evidence[-1] + surprise - np.log(2 * masks.snippets / FALSE_STANDOUT))
        chosen.append(best)
        columns = masks.columns(np.array(chosen))
        residual = without(columns, masks.centre(returns))
    return np.array(chosen[: np.argmax(evidence)], int)


def _surprise(values: np.ndarray, share: np.ndarray, total: float) -> float:
    """Chernoff's bound on -log P(values kept at random sum to `total`). Unlike a t test, it suits rare successes."""
    scale = np.sqrt((values**2 * share * (1 - share)).sum())
    tilts = np.geomspace(0.5, 200, 60)[:, None] / scale
    cumulants = np.logaddexp(np.log(share) + tilts * values, np.log1p(-share)) - tilts * values * share
    return float((tilts[:, 0] * total - cumulants.sum(axis=1)).max())


def without(columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    """What least squares on the columns leaves of the values."""
    return values - (columns @ (np.linalg.pinv(columns) @ values)).astype(values.dtype)


def standout_effects(masks: MaskMatrix, returns: np.ndarray, standouts: np.ndarray) -> Effects:
    """Least squares, with errors that allow the returns to be noisier when a snippet is kept."""
    columns, centred = masks.columns(standouts), masks.centre(returns)
    solver, residual = np.linalg.pinv(columns), without(columns, centred)
    inflation = len(masks) / max(masks.degrees_of_freedom - len(standouts), 1)
    return Effects(solver @ centred, np.sqrt(solver**2 @ residual**2 * inflation))


def regress(
    masks: MaskMatrix, returns: np.ndarray, standouts: np.ndarray, *, alone: bool, episode_noise: float = 0.0
) -> Effects:
    """Every snippet's effect, with the average of those that do not stand out as zero.

    A regression that stands `alone` gives its faintest scores too, since a weak order is worth more than ties.
    """
    score, error = _diffuse_effects(masks, returns, standouts, episode_noise, LEAST_EXPLAINED * alone)
    score -= np.delete(score, standouts).mean()
    score[standouts], stderr = 0, np.full(masks.snippets, error)
    stderr[standouts] = standout_effects(masks, returns, standouts).stderr
    left = returns - masks.sum_kept(score) if score.any() else returns
    score[standouts] = standout_effects(masks, left, standouts).score
    return Effects(score, stderr)


def _diffuse_effects(
    masks: MaskMatrix, returns: np.ndarray, standouts: np.ndarray, episode_noise: float, least: float
) -> tuple[np.ndarray, float]:
    """Ridge regression, as strong as the masks demonstrably explain the returns; and the error of each of its scores.

    The error allows for the most that the masks could explain, even undetected, and for the most noise.
    """
    basis = np.linalg.qr(masks.columns(standouts))[0]

    def rest(values: np.ndarray) -> np.ndarray:
        return masks.centre(values) - basis @ (basis.T @ values)

    centred, snippets = rest(returns), masks.snippets - len(standouts)
    free = max(masks.degrees_of_freedom - len(standouts), 1)
    variance, share = (centred**2).sum() / free, masks.share_kept
    if not variance:
        return np.zeros(masks.snippets), 0.0
    spread = share * (1 - share)
    # Masks that overlap more have more alike returns, as far as the masks explain them.
    excess = (masks.sum_over_masks(centred) ** 2).sum() / (centred**2 * spread).sum() - snippets
    explained, margin = excess / free, 2 * np.sqrt(2 * snippets) / free
    surely = np.clip(explained - margin**2 / explained if explained > margin else 0, least, MOST_EXPLAINED)
    at_most = np.clip(
        min(max(explained, 0) + margin, 1 - episode_noise / variance), max(surely, LEAST_EXPLAINED), MOST_EXPLAINED
    )

    prior = at_most * variance / (snippets * spread.mean())
    noise, error = (1 - max(surely - margin, 0)) * variance, prior
    for _ in range(20):  # each score's error is noise to the others, which makes a fixed point
        error = 1 / (1 / prior + free * spread.mean() / (noise + snippets * spread.mean() * error))
    if not surely:
        return np.zeros(masks.snippets), float(np.sqrt(prior))
    matrix = scipy.sparse.linalg.LinearOperator(
        (len(masks), masks.snippets),
        lambda scores: rest(masks.sum_kept(scores)),
        lambda values: masks.sum_over_masks(rest(values)),
        dtype=float,
    )
    damping = np.sqrt(snippets * spread.mean() * (1 - surely) / surely)
    return scipy.sparse.linalg.lsqr(matrix, centred, damp=damping, atol=1e-3, btol=1e-3)[0], float(np.sqrt(error))
