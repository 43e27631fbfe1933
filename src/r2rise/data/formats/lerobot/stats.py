"""Statistics in the form that LeRobot normalises by."""

from typing import Any

import numpy as np

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
Stats = dict[str, Any]


def of_numbers(values: np.ndarray) -> Stats:
    """For each dimension, over the rows that are finite."""
    values = values.reshape(len(values), *(values.shape[1:] or (1,))).astype(float)
    finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    values = values[finite] if finite.any() else np.zeros_like(values)
    found = {
        "min": values.min(axis=0),
        "max": values.max(axis=0),
        "mean": values.mean(axis=0),
        "std": values.std(axis=0),
    }
    found |= zip(QUANTILES, np.quantile(values, list(QUANTILES.values()), axis=0), strict=True)
    return {name: value.tolist() for name, value in found.items()} | {"count": [len(values)]}


def histogram(pictures: np.ndarray) -> np.ndarray:
    """(channels, 256) counts, which add up over episodes."""
    return np.array([np.bincount(plane.ravel(), minlength=256) for plane in np.moveaxis(pictures, 3, 0)])


def of_pictures(counts: np.ndarray, frames: int) -> Stats:
    """For each channel, on a scale of 0 to 1."""
    levels, shares = np.arange(256) / 255, counts / counts.sum(axis=1, keepdims=True)
    mean, seen = shares @ levels, counts > 0
    found = {"min": levels[seen.argmax(axis=1)], "max": levels[255 - seen[:, ::-1].argmax(axis=1)], "mean": mean}
    found["std"] = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1))
    found |= {name: levels[(shares.cumsum(axis=1) >= share).argmax(axis=1)] for name, share in QUANTILES.items()}
    return {name: value.reshape(-1, 1, 1).tolist() for name, value in found.items()} | {"count": [frames]}
