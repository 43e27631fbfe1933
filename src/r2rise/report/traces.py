"""An episode's actions and state, with their names, as the page draws them."""

from typing import Any

import numpy as np
from gymnasium import spaces

from r2rise.data.dataset import Dataset
from r2rise.report.films import episode_frames
from r2rise.report.packing import pack

MOST_POINTS, MOST_DIMENSIONS = 3000, 64
# Steps between the least and the greatest value that a dimension has in an episode.
LEVELS = 2048


def choices(dataset: Dataset) -> list[str] | None:
    """The name of each discrete action, or None if actions are continuous."""
    space = dataset.action_space
    if not isinstance(space, spaces.Discrete):
        return None
    return _names(dataset.action_names, int(space.n), "action")


def action_names(dataset: Dataset) -> list[str]:
    return ["action"] if choices(dataset) else _names(dataset.action_names, dataset.actions[0].size, "action")


def state_names(dataset: Dataset) -> list[str]:
    return [] if dataset.state is None else _names(dataset.state_names, dataset.state.shape[1], "state")


def dimensions(dataset: Dataset) -> list[dict[str, Any]]:
    """A description of each row that `pack_episode` gives."""

    def described(role: str, names: list[str], values: np.ndarray) -> list[dict[str, Any]]:
        sample = values[:: 1 + len(values) // 10_000]
        spreads = np.nan_to_num(sample.reshape(len(sample), -1).astype(float), posinf=0, neginf=0).std(axis=0)
        return [
            {"role": role, "index": i, "name": name, "spread": float(spreads[i]) or 1.0}
            for i, name in enumerate(names[:MOST_DIMENSIONS])
        ]

    actions = [
        each | {"choices": choices(dataset)} for each in described("action", action_names(dataset), dataset.actions)
    ]
    return actions + ([] if dataset.state is None else described("state", state_names(dataset), dataset.state))


def traced_frames(dataset: Dataset, episode: int) -> tuple[np.ndarray, int]:
    """The frames of an episode that are drawn, and the step between them."""
    frames = episode_frames(dataset, episode)
    every = -(-len(frames) // MOST_POINTS)
    return frames[::every], every


def pack_episode(dataset: Dataset, episode: int) -> dict[str, Any]:
    frames, every = traced_frames(dataset, episode)
    parts = [dataset.actions[frames]] + ([] if dataset.state is None else [dataset.state[frames]])
    return pack(np.vstack([_rows(part) for part in parts])) | {"every": every}


def pack_actions(actions: np.ndarray) -> dict[str, Any]:
    return pack(_rows(actions))


def _rows(values: np.ndarray) -> np.ndarray:
    """A row for each dimension, rounded to a power of two, which compresses well and keeps whole numbers exact."""
    rows = values.reshape(len(values), -1)[:, :MOST_DIMENSIONS].T.astype(float)
    rows[~np.isfinite(rows)] = np.nan
    span = np.nan_to_num(np.fmax.reduce(rows, axis=1) - np.fmin.reduce(rows, axis=1))[:, None]
    step = 2 ** np.floor(np.log2(np.maximum(span / LEVELS, 1e-30)))
    return np.round(rows / step) * step


def _names(given: list[str] | None, count: int, stem: str) -> list[str]:
    return list(given) if given and len(given) == count else [f"{stem} {i}" for i in range(count)]
