"""Faults that show as actions at odds with the state."""

from collections.abc import Iterator

import numpy as np

from r2rise.faults.expectations import Expectations
from r2rise.faults.outliers import by_dimension, stand_out
from r2rise.faults.result import Fault
from r2rise.faults.signals import Signals


def lag(signals: Signals, tasks: np.ndarray, expected: Expectations) -> Iterator[Fault]:
    """Actions that explain the motion much better once they are moved in time."""
    window = signals.window
    later = np.unique(np.geomspace(1, window, 10).round().astype(int)).tolist()
    shifts = [0, *later, *(-shift for shift in later)]

    def changes(values: np.ndarray) -> np.ndarray:
        # A steady offset says nothing of timing.
        return values - signals.rolling_mean(values, 2 * window)

    done, due = changes(signals.actions.values), changes(expected.cause)
    misses = np.column_stack([np.abs(done[signals.nearby(shift)] - due).mean(axis=1) for shift in shifts])
    misses += 0.2 * np.median(misses[:, 0]) + 1e-4
    whole = np.repeat(np.add.reduceat(misses, signals.starts), signals.lengths, axis=0)
    gains = [part[:, 0] / part.min(axis=1) for part in (whole, signals.rolling_mean(misses, 3 * window))]
    for gain, least_ratio in zip(gains, (1.25, 1.8), strict=True):
        for found in stand_out(signals, gain, tasks, least_ratio):
            shift = shifts[misses[signals.episodes[found.episode]][found.start : found.stop].sum(axis=0).argmin()]
            when = f"about {signals.duration(abs(shift))} {'late' if shift > 0 else 'early'}"
            yield found.fault("lag", f"actions out of step with the state: they are {when if shift else 'adrift'}")


def _unsure(signals: Signals, least_ratio: float) -> float:
    """A model of few episodes misses any that is a little different, so it must miss by more."""
    return least_ratio ** (1 + 6 / len(signals.ends))


def mismatch(signals: Signals, tasks: np.ndarray, expected: Expectations) -> Iterator[Fault]:
    """Actions that are not the ones behind the recorded motion: another calibration, unit, sign or order of joints."""
    misses = np.abs(signals.actions.values - expected.cause)
    # What followed an episode's last actions was not recorded.
    misses[signals.frames_left <= expected.soon] = 0
    misses = signals.rolling_mean(misses, signals.window) + 0.05
    for found in by_dimension(signals, misses, tasks, _unsure(signals, 3), _unsure(signals, 2), lasting=True):
        where = "" if signals.discrete else f", in {signals.actions.listed(found.columns)}"
        yield found.fault("mismatch", f"the actions do not match the motion that follows{where}")


def surprise(signals: Signals, tasks: np.ndarray, expected: Expectations) -> Iterator[Fault]:
    """Actions far from what policies that never saw the episode would do."""
    miss = np.sqrt(np.square(signals.actions.values - expected.policy).mean(axis=1)) + 0.03
    second, longer = (signals.rolling_mean(miss, size * signals.window) for size in (1, 3))
    for found in stand_out(
        signals, np.column_stack([second, longer, signals.throughout(second)]), tasks, _unsure(signals, 2.5)
    ):
        reason = f"unexpected actions: {found.ratio:.1f} times as far as usual from what policies would do"
        yield found.fault("unexpected", reason)
