"""Pieces of episodes as arrays of the source's layout, with the arrays that mark episodes brought up to date."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from r2rise.data.formats.arrays.boundaries import is_column
from r2rise.data.formats.arrays.layout import Layout
from r2rise.data.formats.arrays.names import EXACT, FLAGS, Role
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
    for name, values in markers(layout, pieces).items():
        like = layout.arrays[name]
        each_row = is_column(like, layout.rows)
        arrays[name] = values.reshape(arrays[name].shape if each_row else (-1, *like.shape[1:]) if like.shape else ())
    if layout.steps and not stacked and not {Role.START, Role.LENGTH, Role.CLOSING} & set(layout.roles.values()):
        arrays["episode_starts"] = np.concatenate([np.arange(piece.stop - piece.start) == 0 for piece in pieces])
    return arrays


def source_rows(layout: Layout, pieces: Sequence[Piece]) -> np.ndarray:
    return np.concatenate([np.arange(*layout.rows_of(layout.action_paths[0], *piece)) for piece in pieces])  # type: ignore[misc]


def markers(layout: Layout, pieces: Sequence[Piece]) -> dict[str, np.ndarray]:
    """New values for the arrays that say where episodes lie, or sum them up."""
    rows, episodes = source_rows(layout, pieces), np.array([piece.episode for piece in pieces])
    lengths = np.array([piece.stop - piece.start + layout.closing for piece in pieces])
    ends, piece_of = np.cumsum(lengths), np.repeat(np.arange(len(pieces)), lengths)
    step = np.arange(len(rows)) - (ends - lengths)[piece_of]
    first, last = step == 0, step == lengths[piece_of] - 1
    cut_short = np.array([layout.starts[piece.episode] + piece.stop < layout.stops[piece.episode] for piece in pieces])
    roles = {role for name, role in layout.roles.items() if is_column(layout.arrays[name], layout.rows)}
    # A piece that was cut short did not terminate, so `terminals` marks it only if nothing else can.
    unmarked = (
        layout.span == "dataset"
        and not layout.steps
        and not {*EXACT, Role.TIMEOUT, Role.DONE} & set(layout.roles.values())
    )

    def per_row(role: Role | None, old: np.ndarray) -> np.ndarray | None:
        if role is Role.STEP and old.dtype.kind in "iu" and (old[layout.starts] == old[0]).all():
            return old[0] + step
        if role is Role.EPISODE and old.dtype.kind not in "iuf":
            return np.char.add(np.char.add(old[rows].astype(str), "_"), piece_of.astype(str))
        if role is Role.TIMEOUT:
            terminal = layout.terminated[episodes] & ~cut_short
            return old[rows].astype(bool) | (last & (cut_short | (~terminal & (Role.DONE not in roles)))[piece_of])
        if role is Role.DONE or (role is Role.TERMINAL and unmarked):
            return old[rows].astype(bool) | (
                last & (cut_short | (layout.span == "dataset" and not {*EXACT, Role.TIMEOUT} & roles))[piece_of]
            )
        return {Role.START: first, Role.END: last, Role.CLOSING: last, Role.EPISODE: piece_of}.get(role)

    def per_episode(role: Role | None, name: str) -> np.ndarray | None:
        if role is Role.TERMINAL:
            return layout.terminated[episodes] & ~cut_short
        if role is Role.RETURN and Role.REWARD in roles and layout.is_per_episode(name):
            rewards = next(layout.arrays[n] for n, found in layout.roles.items() if found is Role.REWARD)
            return np.add.reduceat(rewards[:].reshape(-1)[rows], ends - lengths)
        return {Role.START: ends - lengths, Role.END: ends, Role.SPLIT: ends[:-1], Role.LENGTH: lengths}.get(role)

    new = {}
    for name, role in layout.roles.items():
        array = layout.arrays[name]
        if role not in (*EXACT, *FLAGS, Role.STEP, Role.RETURN) or len(array.shape) > 2 or array.shape[1:] > (1,):
            continue
        if not array.shape and len(pieces) > 1:
            continue
        values = per_row(role, array[:].reshape(-1)) if is_column(array, layout.rows) else per_episode(role, name)
        if values is not None:
            new[name] = values.astype(array.dtype if array.dtype.kind not in "SU" else array.dtype.kind)
    return new
