"""What the views of a study and of an audit share: the episodes' columns, the colours and the export command."""

import shlex
import zlib
from typing import Any

import numpy as np

from r2rise.data.dataset import Dataset
from r2rise.files import value_digest
from r2rise.report.packing import pack_columns, rounded

LIST_NAME = "keep.csv"
SHADES = 16


def layer(label: str, column: str | None, low: str, high: str, *, diverges: bool = False, faint: bool = False) -> dict:
    """A way to colour the stretches: by a column of `shades`, or with none by what is kept."""
    return {"label": label, "column": column, "low": low, "high": high, "diverges": diverges, "faint": faint}


KEPT_LAYER = layer("kept or removed", None, "removed", "kept")


def shades(values: np.ndarray) -> np.ndarray:
    """From -1 (worst) to 1 (best), in the steps that the page can tell apart."""
    return np.round(SHADES * np.nan_to_num(values).clip(-1, 1)) / SHADES


def groups_of(dataset: Dataset) -> tuple[list[str] | None, np.ndarray | None]:
    """The groups' names, and each episode's. Without `groups`, the first label that tells some episodes apart."""
    labels = [texts for texts in dataset.labels.values() if 1 < len(set(texts.tolist())) < len(texts)]
    texts = dataset.groups if dataset.groups is not None else next(iter(labels), None)
    if texts is None:
        return None, None
    names, group = np.unique(texts, return_inverse=True)
    return names.tolist(), group


def tables(dataset: Dataset, title: str, stretches: dict[str, Any], episodes: dict[str, Any]) -> dict[str, Any]:
    """A view's packed columns, and the name under which a browser remembers the reader's decisions about them."""
    starts = dataset.episode_ends - dataset.episode_lengths
    returns = None if dataset.rewards is None else rounded(np.add.reduceat(dataset.rewards, starts, dtype=float))
    shared = {"frames": dataset.episode_lengths, "return": returns, "group": groups_of(dataset)[1]}
    rows = [zlib.crc32(np.ascontiguousarray(stretches[name]).data) for name in ("start", "keep")]
    return {
        "stretches": pack_columns(stretches),
        "episodes": pack_columns(episodes | shared),
        "digest": value_digest([title, dataset.digest, rows]),
        "list_name": LIST_NAME,
    }


def export_command(source: str) -> str:
    return shlex.join(["r2rise", "export", f"./{source}" if source.startswith("-") else source, LIST_NAME, "curated"])
