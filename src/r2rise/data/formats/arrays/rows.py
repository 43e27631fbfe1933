"""Views of arrays on disk, which read nothing until they are sliced."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

BLOCK_BYTES = 4 * 2**20


def rows_in_block(array: Any) -> int:
    return max(1, BLOCK_BYTES // max(1, math.prod(array.shape[1:]) * array.dtype.itemsize))


def is_group(node: Any) -> bool:
    return not hasattr(node, "shape")


def flattened(group: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Every array below a group, by its path."""
    arrays: dict[str, Any] = {}
    for name, node in group.items():
        arrays |= flattened(node, f"{prefix}{name}/") if is_group(node) else {f"{prefix}{name}": node}
    return arrays


class Buffered:
    """An array that is read in large blocks, however short the slices are."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self.block, self.first, self.last = None, 0, -1

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        if self.block is None or start < self.first or stop > self.last:
            self.first, self.last = start, max(stop, start + rows_in_block(self))
            if self.last < self.shape[0] and (chunks := getattr(self.array, "chunks", None)):
                self.last += -self.last % chunks[0]  # so that no chunk is decompressed twice
            self.block = self.array[start : self.last]
        return self.block[start - self.first : stop - self.first]  # type: ignore[index]


class Rows:
    """One episode's rows."""

    def __init__(self, array: Any, start: int, stop: int) -> None:
        self.array, self.start = array, start
        self.shape, self.dtype = (stop - start, *array.shape[1:]), array.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        return self.array[self.start + start : self.start + stop]


class Unstacked:
    """An array of (episodes, steps, ...) seen as (episodes * steps, ...)."""

    def __init__(self, array: Any) -> None:
        self.array, self.steps = array, array.shape[1]
        self.shape, self.dtype = (array.shape[0] * self.steps, *array.shape[2:]), array.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        first = start // self.steps
        block = self.array[first : -(-stop // self.steps)].reshape(-1, *self.shape[1:])
        return block[start - first * self.steps : stop - first * self.steps]
