"""An audit, from a dataset in any format to its suspects."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from r2rise import limits
from r2rise.config.data import DataSettings
from r2rise.data.build import build_dataset
from r2rise.data.dataset import Dataset
from r2rise.data.formats.lerobot import hub
from r2rise.errors import InputError
from r2rise.faults import checks
from r2rise.faults.cameras import Footage, watch
from r2rise.faults.expectations import Expectations
from r2rise.faults.outliers import FEWEST_PEERS, runs
from r2rise.faults.recording import CERTAIN
from r2rise.faults.result import Audit, Fault
from r2rise.faults.signals import WIDEST, Channels, Signals, principal_components

# Frames times the dimensions of state and action. The checks hold several copies of them in memory.
MOST_NUMBERS = 200_000_000


def audit(
    demos: Any,
    *,
    observation_keys: Sequence[str] | None = None,
    cameras: bool = True,
    name: str | None = None,
    seed: int = 0,
) -> Audit:
    """Rank the episodes of `demos` by signs of a faulty recording, and flag those that stand out. Nothing is changed.

    `demos` is a path, a Hub id, or episodes in memory. The state is made of all its observation vectors, or of
    `observation_keys`. `cameras=False` skips the cameras' checks, and with them the decoding of video.
    """
    if isinstance(demos, str | Path):
        name = name or Path(demos).expanduser().resolve().name.split("@")[0].removesuffix(_suffix(demos))
        demos = hub.download(demos, videos=cameras) if hub.is_id(demos) else Path(demos).expanduser()
    folder = Path(tempfile.mkdtemp(prefix="r2rise-"))
    try:
        dataset = build_dataset(demos, folder, DataSettings(observation_keys=observation_keys), finite=False)
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(dataset, shutil.rmtree, folder, ignore_errors=True)
    return audit_dataset(dataset, name or "demos", cameras=cameras, seed=seed)


def _suffix(path: str | Path) -> str:
    """A folder keeps its whole name, such as pick_v2.1."""
    suffix = Path(path).suffix
    return suffix if suffix in hub.FILE_SUFFIXES else ""


def audit_dataset(dataset: Dataset, name: str, *, cameras: bool = True, seed: int = 0) -> Audit:
    count = len(dataset.episode_ends)
    if count < FEWEST_PEERS:
        raise InputError(
            f"an audit compares episodes with each other, so it needs {FEWEST_PEERS}, and there are {count}."
        )
    numbers = dataset.actions.size + (0 if dataset.state is None else dataset.state.size)
    limits.require_within("numbers of state and action", numbers, MOST_NUMBERS, "Audit it in parts, or use fewer keys.")
    notes = [] if count >= 20 else [f"With only {count} episodes to compare, faint faults are missed."]
    footage = _footage(dataset, notes) if cameras or dataset.state is None else {}
    signals = _signals(dataset, footage)
    if signals.state is None:
        notes.append("There is no state, so motion was judged from thumbnails, which show only gross faults.")
    expected = Expectations(signals, seed)
    labels = dataset.labels.get("task", np.full(count, ""))
    if alone := int((np.unique(labels, return_counts=True)[1] < FEWEST_PEERS).sum()):
        notes.append(f"{alone} tasks have under {FEWEST_PEERS} episodes, so only their recording was checked.")
    found = [*_missing(dataset), *checks.suspects(signals, expected, labels, footage)]
    predicted = signals.actions.in_recorded_units(expected.policy)
    if signals.discrete:
        predicted = np.unique(dataset.actions)[predicted.argmax(axis=1)]
    return Audit(name, dataset, checks.merged(found, signals.window), predicted, notes)


def _footage(dataset: Dataset, notes: list[str]) -> dict[str, Footage]:
    footage = {}
    for name, pictures in dataset.cameras.items():
        footage[name], errors = watch(name, pictures, dataset.episode_ends)
        if errors:
            notes.append(f"{name} could not be checked in {len(errors)} episodes: {errors[0]}")
    return footage


def _signals(dataset: Dataset, footage: dict[str, Footage]) -> Signals:
    def channels(values: np.ndarray, names: Sequence[str] | None, what: str) -> Channels:
        return Channels(_filled(values), names or [f"{what}[{column}]" for column in range(values.shape[1])])

    discrete = dataset.actions.ndim == 1
    if discrete:
        actions = channels((dataset.actions[:, None] == np.unique(dataset.actions)).astype(np.float32), None, "action")
    else:
        actions = channels(dataset.actions, dataset.action_names, "action")
    if dataset.state is None:
        state = None
        position = principal_components(np.hstack([each.thumbnails for each in footage.values()]), 16)
        position = position / (position.std() + 1e-9)
    else:
        state = channels(dataset.state, dataset.state_names, "state")
        position = principal_components(state.values, WIDEST)
    return Signals(state, actions, discrete, position, dataset.episode_ends, dataset.fps)


def _filled(values: np.ndarray) -> np.ndarray:
    """A missing value takes the one before it, so that the other checks can go on."""
    finite = np.isfinite(values)
    if finite.all():
        return values
    known = np.maximum.accumulate(np.where(finite, np.arange(len(values))[:, None], finite.argmax(axis=0)), axis=0)
    return np.nan_to_num(np.take_along_axis(values, known, axis=0), posinf=0, neginf=0)


def _missing(dataset: Dataset) -> Iterator[Fault]:
    for what, values in (("action", dataset.actions), ("state", dataset.state)):
        if values is not None:
            finite = np.isfinite(values).reshape(len(values), -1)
            # A dimension that never has a value is no episode's fault.
            broken = (~finite & finite.any(axis=0)).any(axis=1)
            for episode, frames in enumerate(np.split(broken, dataset.episode_ends[:-1])):
                for start, stop in runs(frames):
                    yield Fault(
                        episode, start, stop, CERTAIN, "missing", f"missing values: the {what} is NaN or infinite"
                    )
