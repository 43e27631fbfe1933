"""What a dataset holds, without an environment to check it against."""

from pathlib import Path
from typing import Any

import numpy as np

from r2rise.data.formats import open_dataset


def describe(path: Path) -> str:
    dataset = open_dataset(path)
    lengths, returns = [], []
    for episode in dataset.episodes:
        lengths.append(len(episode.actions))
        returns += [] if episode.rewards is None else [np.sum(episode.rewards, dtype=float)]
    rows = {
        "format": dataset.format,
        "episodes": f"{len(lengths):,} ({min(lengths):,} to {max(lengths):,} frames each)",
        "frames": f"{sum(lengths):,}",
        "observations": _layout(episode.observations),
        "actions": _layout(episode.actions),
        "mean return": f"{np.mean(returns):.4f}" if returns else "unknown (no rewards)",
    }
    return "\n".join(f"{name:<13} {value}" for name, value in rows.items())


def _layout(values: Any) -> str:
    if hasattr(values, "shape"):
        return f"{values.shape[1:]} {values.dtype}"
    return "{" + ", ".join(f"{key}: {_layout(values[key])}" for key in values) + "}"
