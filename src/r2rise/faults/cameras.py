"""Faults of the cameras, from thumbnails: a blank picture, a frozen one, two that are swapped, one that has moved."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.markup import escape
from rich.progress import track

from r2rise.errors import InputError
from r2rise.faults.outliers import FEWEST_PEERS, UNJUDGED, runs, stand_out
from r2rise.faults.recording import CERTAIN
from r2rise.faults.result import Fault
from r2rise.faults.signals import Signals

# The longer side at which pictures are decoded, and the cells on each side of what is kept of them.
DECODED, CELLS = 48, 8
# In grey levels. Video codecs make a still picture flicker by about this much.
FLICKER = 3
BLOCK = 2000


class Footage(NamedTuple):
    """One camera, with a row for each frame."""

    thumbnails: np.ndarray
    contrast: np.ndarray
    # The most that any pixel changed since the frame before.
    change: np.ndarray
    # For each episode, whether its pictures could be read.
    seen: np.ndarray


def watch(name: str, pictures: Callable[..., np.ndarray], ends: np.ndarray) -> tuple[Footage, list[str]]:
    """Decode every frame once. Also gives, for each episode that cannot be read, the reason."""
    frames = int(ends[-1])
    thumbnails = np.zeros((frames, 3 * CELLS**2), np.uint8)
    footage, errors = Footage(thumbnails, np.zeros(frames), np.full(frames, np.inf), np.ones(len(ends), bool)), []
    console, bounds = Console(stderr=True), list(pairwise([0, *ends.tolist()]))
    progress = track(
        bounds, escape(f"Watching {name}"), console=console, transient=True, disable=not console.is_terminal
    )
    for episode, (start, stop) in enumerate(progress):
        try:
            for first in range(start, stop, BLOCK):
                rows = np.arange(max(start, first - 1), min(first + BLOCK, stop))
                block = pictures(rows, DECODED).astype(np.float32)
                footage.change[rows[1:]] = np.abs(np.diff(block, axis=0)).max(axis=(1, 2, 3))
                footage.contrast[rows] = block.std(axis=(1, 2)).max(axis=1)
                thumbnails[rows] = _in_cells(block).reshape(len(rows), -1).round()
        except InputError as error:
            footage.seen[episode] = False
            errors.append(str(error))
    return footage, errors


def _in_cells(pictures: np.ndarray) -> np.ndarray:
    for axis in (1, 2):
        edges = np.arange(CELLS) * pictures.shape[axis] // CELLS
        sizes = np.maximum(np.diff(edges, append=pictures.shape[axis]), 1)
        pictures = np.add.reduceat(pictures, edges, axis) / np.expand_dims(sizes, tuple(range(1, 4 - axis)))
    return pictures


def blank(signals: Signals, cameras: Mapping[str, Footage]) -> Iterator[Fault]:
    for name, footage in cameras.items():
        empty = footage.contrast <= max(0.5, 0.1 * np.quantile(footage.contrast, 0.9))
        empty &= footage.seen[signals.episode_of]
        # An arm may pass in front of a camera, so only a long blank is sure to be a fault.
        for episode, frames in enumerate(signals.episodes):
            for start, stop in runs(empty[frames]):
                look = "black" if footage.thumbnails[frames][start:stop].mean() < 40 else "blank"
                suspicion = min(CERTAIN, 2 * (stop - start) / signals.window)
                yield Fault(episode, start, stop, suspicion, "blank camera", f"a {look} camera: {name} shows nothing")


def frozen(signals: Signals, tasks: np.ndarray, cameras: Mapping[str, Footage]) -> Iterator[Fault]:
    """The picture stands still while the robot moves. Without a state, any time that passes counts."""
    moved = signals.speed / (signals.speed.mean() + 1e-9) if signals.state else np.ones(len(signals.speed))
    for name, footage in cameras.items():
        # Slow motion can hide under the flicker, but then the picture is not exactly the same.
        same = np.column_stack([footage.change <= most for most in (0, 1, FLICKER)]).astype(np.float32)
        # A codec redraws a still picture at each keyframe.
        still = (same > 0) | (signals.rolling_mean(same, 7) > 0.8)
        stills = [signals.over_runs(column, moved) / signals.window + 0.2 for column in still.T]
        for found in stand_out(signals, np.column_stack(stills), np.where(footage.seen, tasks, UNJUDGED), 4):
            yield found.fault("frozen camera", f"a frozen camera: {name} stands still while the robot moves")


def misplaced(signals: Signals, tasks: np.ndarray, cameras: Mapping[str, Footage]) -> Iterator[Fault]:
    """A picture that is unlike its camera's usual ones. If it is like another camera's, the two are swapped."""
    cameras = {name: footage for name, footage in cameras.items() if footage.seen.sum() >= FEWEST_PEERS}
    usual = {name: _usual_views(signals, tasks, footage) for name, footage in cameras.items()}
    for name, footage in cameras.items():
        judged = np.where(footage.seen, tasks, UNJUDGED)
        apart = {other: _distance(signals, tasks, footage, views) for other, views in usual.items()}
        own = apart.pop(name)
        for other, distance in apart.items():
            likeness = own / distance
            for found in stand_out(signals, np.maximum(likeness, 0.75), judged, 2):
                yield found.fault("swapped cameras", f"swapped cameras: {name} shows the view of {other}")
        for found in stand_out(signals, signals.throughout(own), judged, 3):
            yield found.fault("moved camera", f"a moved camera: the view of {name} is unlike the other episodes'")


def _usual_views(signals: Signals, tasks: np.ndarray, footage: Footage) -> dict[int, np.ndarray]:
    means = np.array([footage.thumbnails[episode].mean(axis=0) for episode in signals.episodes])
    peers = {task: footage.seen & (tasks == task) for task in np.unique(tasks).tolist()}
    return {task: np.median(means[own if own.any() else footage.seen], axis=0) for task, own in peers.items()}


def _distance(signals: Signals, tasks: np.ndarray, footage: Footage, views: Mapping[int, np.ndarray]) -> np.ndarray:
    """In grey levels, and whatever the exposure."""
    episodes = zip(signals.episodes, tasks.tolist(), strict=True)
    distances = np.concatenate([(footage.thumbnails[frames] - views[task]).std(axis=1) for frames, task in episodes])
    return signals.rolling_mean(distances, signals.window) + FLICKER
