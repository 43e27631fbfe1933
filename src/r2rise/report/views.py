"""What the views of a study and of an audit share: the episodes' columns, the colours and the export command."""

import shlex
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from r2rise.data.dataset import Dataset
from r2rise.data.export import source_suffix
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


def groups_of(dataset: Dataset) -> tuple[dict[str, Any], np.ndarray | None]:
    """What the groups are called, and each episode's. Without `groups`, the first label that tells episodes apart."""
    labels = dataset.labels if dataset.groups is None else {"group": dataset.groups}
    for label, texts in labels.items():
        names, group = np.unique(texts, return_inverse=True)
        if len(names) > 1 and (dataset.groups is not None or len(names) < len(texts)):
            return {"groups": names.tolist(), "group_label": label[:1].upper() + label[1:20]}, group
    return {"groups": None}, None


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


def export_command(source: str | Sequence[str]) -> str:
    paths = [source] if isinstance(source, str) else list(source)
    # A leading dash would be read as an option.
    arguments = [f"./{path}" if path.startswith("-") else path for path in paths]
    return shlex.join(["r2rise", "export", *arguments, LIST_NAME, f"curated{source_suffix(paths)}"])
