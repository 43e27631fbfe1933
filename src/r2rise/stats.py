"""Intervals and their wording. SciPy loads a submodule at its first use, which keeps it out of start-up."""

from typing import TypedDict

import numpy as np
import scipy


class Interval(TypedDict):
    """An estimate with its 95% interval; None where there is too little to tell."""

    mean: float | None
    low: float | None
    high: float | None


def ranks(values: np.ndarray) -> np.ndarray:
    """As scipy.stats.rankdata, whose import alone would add a tenth to a small study's time."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[which]


def t_quantile(share: float, degrees_of_freedom: int) -> float:
    return float(scipy.special.stdtrit(degrees_of_freedom, share))


def standardise(values: np.ndarray) -> np.ndarray:
    """Along the first axis; a constant becomes 0."""
    centred = values - values.mean(axis=0)
    return np.divide(centred, centred.std(axis=0), out=np.zeros_like(centred), where=np.ptp(values, axis=0) > 0)


def normal_scores(values: np.ndarray) -> np.ndarray:
    return standardise(scipy.special.ndtri((ranks(values) - 0.5) / len(values)))


def rank_correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.mean(standardise(ranks(a)) * standardise(ranks(b))))


def mean_interval(values: np.ndarray, looks: int = 1) -> Interval:
    """Student's interval for the mean of the values that are not NaN. It holds at each of `looks` looks at once."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return {"mean": float(values[0]) if len(values) else None, "low": None, "high": None}
    mean, error = values.mean(), values.std(ddof=1) / np.sqrt(len(values))
    half = t_quantile(1 - 0.025 / looks, len(values) - 1) * error
    return {"mean": float(mean), "low": float(mean - half), "high": float(mean + half)}


def correlation_interval(correlation: float, pairs: int) -> Interval:
    """Fisher's interval."""
    low, high = np.tanh(
        np.arctanh(np.clip(correlation, -0.999, 0.999)) + scipy.special.ndtri([0.025, 0.975]) / max(pairs - 3, 1) ** 0.5
    )
    return {"mean": correlation, "low": float(low), "high": max(float(high), correlation)}


def detectable_gain(pairs: int, looks: int = 1) -> float:
    """The difference that `mean_interval` shows four times in five, in standard deviations of one of a pair."""
    return float((t_quantile(1 - 0.025 / looks, pairs - 1) + t_quantile(0.8, pairs - 1)) * np.sqrt(2 / pairs))


def spread_ratio(a: np.ndarray, b: np.ndarray) -> Interval:
    """The ratio of two standard deviations, without NaNs. The interval takes both samples to be normal."""
    a, b = a[~np.isnan(a)], b[~np.isnan(b)]
    if min(len(a), len(b)) < 2 or not np.ptp(b):
        return {"mean": None, "low": None, "high": None}
    ratio = a.std(ddof=1) / b.std(ddof=1)
    low, high = ratio / np.sqrt(scipy.special.fdtri(len(a) - 1, len(b) - 1, [0.975, 0.025]))
    return {"mean": float(ratio), "low": float(low), "high": float(high)}


def is_positive(interval: Interval) -> bool:
    return interval["low"] is not None and interval["low"] > 0


def number(value: float, sign: str = "") -> str:
    """Three figures, and never an exponent for a large return."""
    return f"{value:{sign},.0f}" if abs(value) >= 100 else f"{value:{sign}.3g}"


def describe(interval: Interval, sign: str = "") -> str:
    mean, low, high = interval["mean"], interval["low"], interval["high"]
    if mean is None:
        return "unknown"
    if low is None or high is None:
        return number(mean, sign)
    return f"{number(mean, sign)} (95% interval {number(low, sign)} to {number(high, sign)})"
