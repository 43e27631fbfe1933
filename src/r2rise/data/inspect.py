"""What a dataset holds, without an environment to check it against."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from r2rise.data.conform.pairing import Features
from r2rise.data.formats import locate, name_of, open_dataset
from r2rise.data.recording import ACTION, reading

MOST_LISTED = 8


def describe(demos: Any) -> str:
    source = locate(demos)
    recording = open_dataset(source)
    lengths, returns = [], []
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    with reading(name_of(source)):
        features = Features(recording)
        for episode in recording.episodes:
            lengths.append(len(episode.actions))
            returns += [] if episode.rewards is None else [np.sum(episode.rewards, dtype=float)]
            for name, text in (episode.labels or {}).items():
                labels[name][text] += 1
    actions = episode.actions
    rows = {
        "format": [recording.format],
        "episodes": [f"{len(lengths):,} ({min(lengths):,} to {max(lengths):,} frames each)"],
        "frames": [f"{sum(lengths):,}" + (f" at {recording.fps:g} a second" if recording.fps else "")],
        "observations": list(_lines(features, features.observed)),
        "actions": [f"{actions.shape[1:]} {actions.dtype}{_entries(recording.names.get(ACTION))}"],
        "other arrays": list(_lines(features, [name for name in features.arrays if name not in features.observed])),
        "labels": [
            f"{name}: {_some([f'{text} ({n})' for text, n in counts.items()])}" for name, counts in labels.items()
        ],
        "mean return": [f"{np.mean(returns):.4f}" if returns else "unknown (no rewards)"],
    }
    lines = (f"{'' if i else title:<13} {line}" for title, each in rows.items() for i, line in enumerate(each))
    # A file's text must not drive the terminal.
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)


def _lines(features: Features, names: Sequence[str]) -> Iterator[str]:
    for name in names:
        array = features.arrays[name]
        if camera := features.cameras.get(name):
            yield f"{name}: camera, {camera.shape[2]} x {camera.shape[1]} pixels of {camera.shape[3]} channel(s)"
        else:
            kind = array.dtype if array.dtype.kind in "biuf" else "text"
            yield f"{name}: {array.shape[1:]} {kind}{_entries(features.names.get(name))}"


def _entries(names: Sequence[str] | None) -> str:
    return f" ({_some(names)})" if names else ""


def _some(items: Sequence[str]) -> str:
    more = f" and {len(items) - MOST_LISTED:,} more" if len(items) > MOST_LISTED else ""
    return ", ".join(items[:MOST_LISTED]) + more
