"""The one rule by which every check decides that an episode stands out from its peers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from r2rise.faults.result import FLAG, Fault
from r2rise.faults.signals import Signals

# Robust standard deviations, on a log scale, by which a flagged episode exceeds its peers.
DEVIATIONS = 4.5
# A flagged stretch reaches as far as its suspicion stays above this.
EDGE = 0.3
# What this share of the episodes does in one dimension is a habit, not a fault.
HABIT = 0.15
# With fewer episodes than this, nothing can be called usual.
FEWEST_PEERS = 5
# The task of an episode that has no peers.
UNJUDGED = -1


class Stretch(NamedTuple):
    episode: int
    start: int
    stop: int
    suspicion: float
    # The columns that stand out, the worst first.
    columns: list[int]
    # The worst column's peak, over its usual peak.
    ratio: float

    def fault(self, kind: str, reason: str) -> Fault:
        return Fault(self.episode, self.start, self.stop, self.suspicion, kind, reason)


def stand_out(
    signals: Signals, curves: np.ndarray, tasks: np.ndarray, least_ratio: float, *, habits: bool = False
) -> Iterator[Stretch]:
    """Stretches where a column of `curves` passes the peak that it usually reaches in an episode of the same task.

    `curves` has a row for each frame and is positive: a check adds the amount below which it does not care. To be
    flagged, a peak must be both rare (DEVIATIONS) and large (`least_ratio`), so that very regular data is not flagged
    for trifles. An episode with no flagged stretch gives its worst one, which ranks it.

    With `habits`, `least_ratio` counts from what a sizeable minority reaches. Among many single dimensions there is
    always one that some episodes use and most do not.
    """
    judged = np.flatnonzero(tasks != UNJUDGED)
    if len(judged) < FEWEST_PEERS:
        return
    curves = curves.reshape(len(curves), -1)
    peaks = np.log(np.maximum.reduceat(curves, signals.starts))
    usual, bars = np.zeros_like(peaks), np.zeros_like(peaks)
    members = [np.flatnonzero(tasks == task) for task in np.unique(tasks[judged])]
    for peers in members:
        usual[peers] = np.median(peaks[peers if len(peers) >= FEWEST_PEERS else judged], axis=0)
    pooled = _spread((peaks - usual)[judged]) * (1 + 5 / len(judged))
    for peers in members:
        above = (peaks - usual)[peers]
        common = np.quantile(above, 1 - HABIT, axis=0, method="lower") if habits and len(peers) > 2 else 0
        # A small task's own spread is unsure, so it leans on that of all tasks.
        spread = np.maximum(pooled, np.average([pooled, _spread(above)], axis=0, weights=[20, len(peers)]))
        bars[peers] = np.maximum(DEVIATIONS * spread, common + np.log(least_ratio))
    for episode in judged.tolist():
        excess = np.log(curves[signals.episodes[episode]]) - usual[episode]
        suspicion = excess / bars[episode]
        worst = min(FLAG, suspicion.max())
        if worst <= 0:
            continue
        level = suspicion[:, suspicion.max(axis=0) >= worst].max(axis=1)
        for start, stop in runs(level >= EDGE * worst, bridge=signals.window):
            peak = suspicion[start:stop].max(axis=0)
            if peak.max() >= worst:
                columns = [column for column in np.argsort(-peak).tolist() if peak[column] >= worst]
                ratio = float(np.exp(excess[start:stop, columns[0]].max()))
                yield Stretch(episode, start, stop, float(peak.max()), columns, ratio)


def by_dimension(
    signals: Signals, curves: np.ndarray, tasks: np.ndarray, one: float, overall: float, *, lasting: bool = False
) -> Iterator[Stretch]:
    """`stand_out` with a least ratio for any `one` dimension, and another for all together, where faint faults add up.

    A `lasting` fault is also looked for in each episode's median. The columns of a stretch are dimensions.
    """
    together = np.exp(np.log(curves).mean(axis=1))
    for each, whole in [(curves, together), *[map(signals.throughout, (curves, together))] * lasting]:
        yield from stand_out(signals, each, tasks, one, habits=True)
        yield from (found._replace(columns=[]) for found in stand_out(signals, whole, tasks, overall))


def _spread(deviations: np.ndarray) -> np.ndarray:
    """The median absolute deviation as a standard deviation would be."""
    return 1.4826 * np.median(np.abs(deviations), axis=0)


def runs(holds: np.ndarray, bridge: int = 0) -> list[tuple[int, int]]:
    """Where each run of True starts and stops. Runs with no more than `bridge` frames between them are one."""
    frames = np.flatnonzero(holds)
    parts = np.split(frames, np.flatnonzero(np.diff(frames) > bridge + 1) + 1)
    return [(int(part[0]), int(part[-1]) + 1) for part in parts if len(part)]
