"""Faults of the recording: noise, leaps, frozen values and copies."""

import hashlib
from collections.abc import Iterator

import numpy as np

from r2rise.faults.expectations import Expectations
from r2rise.faults.outliers import by_dimension, stand_out
from r2rise.faults.result import FLAG, Fault
from r2rise.faults.signals import Channels, Signals

# The suspicion of a fault that is a matter of fact, not of degree.
CERTAIN = 10 * FLAG


def _measured(signals: Signals) -> Iterator[tuple[str, Channels]]:
    if not signals.discrete:
        yield "action", signals.actions
    if signals.state is not None:
        yield "state", signals.state


def noise(signals: Signals, tasks: np.ndarray) -> Iterator[Fault]:
    """Jerk that lasts. A median over a window passes over single steps, such as a gripper's."""
    for name, channels in _measured(signals):
        jerk = np.abs(signals.step(signals.step(signals.step(channels.values))))[signals.nearby(1)]
        if name == "state":
            # A contact chatters by nature, but a command should not.
            jerk[:, channels.switches] = 0
        rough = signals.rolling_median(jerk, max(signals.window, 13)) + 0.03
        what = "noisy actions" if name == "action" else "a noisy sensor"
        for found in by_dimension(signals, rough, tasks, 3, 2, lasting=True):
            where = channels.listed(found.columns)
            yield found.fault("noise", f"{what}: {found.ratio:.1f} times the usual jitter in {where}")


def jumps(signals: Signals, tasks: np.ndarray) -> Iterator[Fault]:
    """A step unlike the steps around it: a spike, or frames that were lost."""
    for name, channels in _measured(signals):
        step = signals.step(channels.values)
        step[signals.starts] = step[signals.nearby(1, signals.starts)]
        leap = np.abs(step - signals.rolling_median(step, 5))
        leap[:, channels.switches] = 0
        for found in by_dimension(signals, leap + 0.15, tasks, 4, 2):
            leaps = "between two frames" if found.stop - found.start <= 4 else "more than once"
            reason = f"a jump: the {name} leaps {leaps}, in {channels.listed(found.columns)}"
            yield found.fault("jump", reason)._replace(start=max(0, found.start - 1))


def frozen(signals: Signals, tasks: np.ndarray, expected: Expectations) -> Iterator[Fault]:
    """A value that repeats exactly, while the other side of the recording says that it should move."""
    if signals.state is None:
        return
    yield from _held(signals, tasks, signals.state, expected.effect, "a frozen sensor: no change in {}")
    if not signals.discrete:
        yield from _held(
            signals, tasks, signals.actions, signals.step(expected.cause), "frozen actions: no change in {}"
        )


def _held(signals: Signals, tasks: np.ndarray, channels: Channels, due: np.ndarray, reason: str) -> Iterator[Fault]:
    """`due` is the change that each frame should show."""
    held = signals.step(channels.values) == 0
    held[signals.starts] = False
    if not signals.discrete:
        # Where nothing at all changes, that is a pause.
        changes = np.hstack([signals.step(signals.position), signals.step(signals.actions.values)])
        held[~changes.any(axis=1)] = False
    everything = held.all(axis=1)
    due = np.abs(signals.rolling_mean(due, max(2, signals.window // 3)))
    for found in stand_out(signals, signals.over_runs(everything, np.linalg.norm(due, axis=1)) + 0.25, tasks, 4):
        yield found.fault("frozen", reason.format("any dimension") + ", though the robot should be moving")
    missed = np.empty_like(due)
    for column, values in enumerate(channels.values.T):
        stuck = held[:, column] & ~_at_a_stop(signals, values, held[:, column])
        missed[:, column] = signals.over_runs(stuck, due[:, column])
    for found in stand_out(signals, missed + 0.2, tasks, 4, habits=True):
        yield found.fault("frozen", reason.format(channels.listed(found.columns)) + ", though it should be moving")


def _at_a_stop(signals: Signals, values: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Frames at a value where many episodes rest, such as a joint's limit, a clipped command or zero."""
    levels, level = np.unique(values, return_inverse=True)
    rests = held & (signals.over_runs(held) >= signals.window / 3)
    visits = np.unique(level[rests] * len(signals.ends) + signals.episode_of[rests]) // len(signals.ends)
    return (np.bincount(visits, minlength=len(levels)) >= max(2, 0.05 * len(signals.ends)))[level]


def copies(signals: Signals) -> Iterator[Fault]:
    first: dict[bytes, int] = {}
    for episode, frames in enumerate(signals.episodes):
        content = signals.position[frames].tobytes() + signals.actions.values[frames].tobytes()
        if (original := first.setdefault(hashlib.sha256(content).digest(), episode)) != episode:
            yield Fault(episode, 0, int(signals.lengths[episode]), CERTAIN, "copy", f"a copy of episode {original}")
