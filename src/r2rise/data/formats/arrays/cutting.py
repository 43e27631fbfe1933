"""Pieces of episodes as arrays of the source's layout, with the arrays that mark episodes brought up to date."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from r2rise.data.formats.arrays.layout import Layout
from r2rise.data.formats.arrays.markers import Markers
from r2rise.data.formats.arrays.names import Role
from r2rise.data.formats.arrays.rows import rows_in_block
from r2rise.data.recording import Piece


class Cut:
    """Ranges of an array's rows, one after another, read a block at a time."""

    def __init__(self, array: Any, ranges: Sequence[tuple[int, int]], stacked: bool = False) -> None:
        self.array, self.ranges, self.dtype, self.stacked = array, ranges, array.dtype, stacked
        rows = sum(stop - start for start, stop in ranges)
        self.shape = (*((len(ranges), rows // len(ranges)) if stacked else (rows,)), *array.shape[1:])

    def blocks(self) -> Iterator[np.ndarray]:
        step, waiting, count = rows_in_block(self.array), [], 0
        for start, stop in self.ranges:
            if self.stacked:
                yield self.array[start:stop][None]
                continue
            for first in range(start, stop, step):
                waiting.append(self.array[first : min(stop, first + step)])
                count += len(waiting[-1])
                if count >= step:
                    yield np.concatenate(waiting, dtype=waiting[0].dtype)
                    waiting, count = [], 0
        if waiting:
            yield np.concatenate(waiting, dtype=waiting[0].dtype)


def blocks_of(values: Cut | np.ndarray) -> Iterator[np.ndarray]:
    return values.blocks() if isinstance(values, Cut) else iter([values])


def cut(layout: Layout, pieces: Sequence[Piece]) -> dict[str, Cut | np.ndarray | None]:
    """Each array's new contents, or None for one that has nothing to do with frames or episodes."""
    # Stacked episodes stay stacked only if the pieces are equally long.
    stacked = bool(layout.steps) and len({piece.stop - piece.start for piece in pieces}) == 1
    arrays: dict[str, Any] = {}
    for name, array in layout.arrays.items():
        if layout.rows_of(name, 0):
            arrays[name] = Cut(array, [layout.rows_of(name, *piece) for piece in pieces], stacked)  # type: ignore[misc]
        elif layout.is_per_episode(name):
            arrays[name] = Cut(array, [(piece.episode, piece.episode + 1) for piece in pieces])
        else:
            arrays[name] = None
    for name, values in Markers(layout, pieces).changed().items():
        like = layout.arrays[name]
        each_row = like.shape[:1] == (layout.rows,)
        arrays[name] = values.reshape(arrays[name].shape if each_row else (-1, *like.shape[1:]) if like.shape else ())
    if layout.steps and not stacked and not {Role.START, Role.LENGTH, Role.CLOSING} & set(layout.roles.values()):
        arrays["episode_starts"] = np.concatenate([np.arange(piece.stop - piece.start) == 0 for piece in pieces])
    return arrays
