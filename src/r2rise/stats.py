"""Small statistics, without the half second that importing scipy.stats would add to every job."""

from typing import TypedDict

import numpy as np
from scipy.special import fdtri, ndtri, stdtrit


class Interval(TypedDict):
    """An estimate with its 95% interval; None where there is too little to tell."""

    mean: float | None
    low: float | None
    high: float | None


def ranks(values: np.ndarray) -> np.ndarray:
    """From 1, with ties sharing their mean rank."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[which]


def standardise(values: np.ndarray) -> np.ndarray:
    """Along the first axis; a constant becomes 0."""
    centred = values - values.mean(axis=0)
    return np.divide(centred, centred.std(axis=0), out=np.zeros_like(centred), where=np.ptp(values, axis=0) > 0)


def normal_scores(values: np.ndarray) -> np.ndarray:
    return standardise(ndtri((ranks(values) - 0.5) / len(values)))


def rank_correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.mean(standardise(ranks(a)) * standardise(ranks(b))))


def mean_interval(values: np.ndarray) -> Interval:
    """Student's interval for the mean of the values that are not NaN."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return {"mean": float(values[0]) if len(values) else None, "low": None, "high": None}
    mean, half = values.mean(), stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return {"mean": float(mean), "low": float(mean - half), "high": float(mean + half)}


def spread_ratio(a: np.ndarray, b: np.ndarray) -> Interval:
    """The ratio of two standard deviations, without NaNs. The interval takes both samples to be normal."""
    a, b = a[~np.isnan(a)], b[~np.isnan(b)]
    if min(len(a), len(b)) < 2 or not np.ptp(b):
        return {"mean": None, "low": None, "high": None}
    ratio = a.std(ddof=1) / b.std(ddof=1)
    low, high = ratio / np.sqrt(fdtri(len(a) - 1, len(b) - 1, [0.975, 0.025]))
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
