"""Faults of the demonstration itself: pauses, redos, strange poses, and a lost end or beginning."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from r2rise.faults.expectations import Expectations
from r2rise.faults.outliers import UNJUDGED, stand_out
from r2rise.faults.result import Fault
from r2rise.faults.signals import Signals

# A path of the usual length is compared with itself at this many points.
POINTS = 100
# Points this many spacings apart are the same place.
SAME_PLACE = 3
# An episode is compared with at most this many others, each at this many points.
MOST_COMPARED, LANDMARKS = 150, 24


def pauses(signals: Signals, tasks: np.ndarray) -> Iterator[Fault]:
    """Waiting before the start and after the end is common, so each is compared with its own kind."""
    first, last = signals.frames_done == 0, signals.frames_left == 0
    # A dead stop shows between near frames, and is rare even when brief. Slow drift takes a longer, smoother look.
    for position, gap, share, brief in (
        (signals.position, 1, 0.01, 0.3),
        (signals.position, 1, 0.05, 0.75),
        (signals.path, max(2, signals.window // 5), 0.15, 0.75),
    ):
        pace = np.linalg.norm(position[signals.nearby(gap)] - position[signals.nearby(-gap)], axis=1)
        still = pace <= share * np.median([np.quantile(pace[episode], 0.75) for episode in signals.episodes])
        still |= still[signals.nearby(gap)] | still[signals.nearby(-gap)]
        length = signals.over_runs(still) / signals.window
        before, after = signals.over_runs(still, first) > 0, signals.over_runs(still, last) > 0
        curves = np.column_stack([length * ~(before | after) + brief, length * before + 1.5, length * after + 1.5])
        for found in stand_out(signals, curves, tasks, 3):
            lasting = signals.duration(found.stop - found.start)
            yield found.fault("pause", f"a pause: the robot hardly moves for {lasting}")


def redos(signals: Signals, tasks: np.ndarray) -> Iterator[Fault]:
    """The robot goes back, and takes the same path again. The stretch is the first try and the way back."""
    usual = float(np.median(np.add.reduceat(signals.speed, signals.starts)))
    if usual == 0:
        return
    repeated = np.zeros(len(signals.speed), np.float32)
    for episode in signals.episodes:
        travelled = np.cumsum(signals.speed[episode])
        spacing = max(usual, travelled[-1] / 3) / POINTS
        frames = np.searchsorted(travelled, np.arange(0, travelled[-1], spacing))
        amount, first, again = _longest_repeat(signals.path[episode][frames] / spacing, frames)
        repeated[episode][first:again] = amount
    for found in stand_out(signals, repeated + 3, tasks, 3):
        yield found.fault("redo", f"a redo: the robot goes back, and from frame {found.stop} repeats its motion")


def _longest_repeat(points: np.ndarray, frames: np.ndarray) -> tuple[float, int, int]:
    """Local alignment of a path with its own later part: how much is repeated, and where both tries begin."""
    count, best = len(points), (0.0, 0, 0)
    alike = np.maximum(1 - cdist(points, points) / SAME_PLACE, -1)
    totals, first, again = np.zeros(count), np.zeros(count, int), np.zeros(count, int)
    for point in range(count):
        totals, first, again = np.append(0, totals[:-1]), np.append(0, first[:-1]), np.append(0, again[:-1])
        first[totals == 0], again[totals == 0] = point, np.flatnonzero(totals == 0)
        totals = np.maximum(totals + alike[point], 0)
        # The robot must have left a place to come back to it.
        totals[: point + 3 * SAME_PLACE] = 0
        if totals[end := totals.argmax()] > best[0]:
            best = float(totals[end]), int(frames[first[end]]), int(frames[again[end]])
    return best


def off_course(signals: Signals, tasks: np.ndarray) -> Iterator[Fault]:
    """Poses that hardly any other episode comes near: another task, or joints that are swapped or offset throughout."""
    distance = np.zeros(len(signals.speed), np.float32)
    for task in np.unique(tasks[tasks != UNJUDGED]):
        peers = np.flatnonzero(tasks == task)
        others = peers[:: len(peers) // MOST_COMPARED + 1]
        landmarks = np.concatenate([signals.outline(other, LANDMARKS) for other in others])
        for episode in peers.tolist():
            path = signals.path[signals.episodes[episode]]
            stride = max(signals.window // 2, len(path) // 1000)
            nearest = cdist(path[::stride], landmarks).reshape(-1, len(others), LANDMARKS).min(axis=2)
            # The third nearest, so that two episodes with one fault do not vouch for each other.
            third = np.partition(nearest[:, others != episode], 2, axis=1)[:, 2]
            distance[signals.episodes[episode]] = third.repeat(stride)[: len(path)]
    curve = signals.rolling_mean(distance, signals.window) / np.sqrt(signals.path.shape[1]) + 0.05
    for found in stand_out(signals, np.column_stack([curve, signals.throughout(curve)]), tasks, 3):
        reason = f"off course: the robot is {found.ratio:.1f} times as far as usual from where other episodes go"
        yield found.fault("off course", reason)


def incomplete(signals: Signals, tasks: np.ndarray, expected: Expectations) -> Iterator[Fault]:
    """An episode that stops, or starts, where the others are in mid-task. The stretch is its last or first window."""
    for kind, share, edge, distance, least, reason in (
        (
            "unfinished",
            expected.share_left,
            signals.ends - 1,
            signals.frames_left,
            0.18,
            "an unfinished episode: it stops",
        ),
        ("late start", expected.share_done, signals.starts, signals.frames_done, 0.25, "a late start: it begins"),
    ):
        curve = np.exp(np.where(distance < signals.window, share[edge].clip(-1, 1)[signals.episode_of], -2))
        for found in stand_out(signals, curve, tasks, np.exp(least)):
            yield found.fault(kind, f"{reason} where the other episodes are in mid-task")
