"""New values for the arrays that say where episodes lie, once each piece is an episode."""

from collections.abc import Sequence

import numpy as np

from r2rise.data.formats.arrays.boundaries import is_column, read_flags
from r2rise.data.formats.arrays.layout import Layout
from r2rise.data.formats.arrays.names import EXACT, FLAGS, Role
from r2rise.data.recording import Piece


class Markers:
    def __init__(self, layout: Layout, pieces: Sequence[Piece]) -> None:
        self.layout = layout
        self.episodes, starts, stops = np.array(pieces).T
        self.lengths = stops - starts + layout.closing
        self.ends = np.cumsum(self.lengths)
        self.piece_of = np.repeat(np.arange(len(pieces)), self.lengths)
        self.step = np.arange(self.ends[-1]) - (self.ends - self.lengths)[self.piece_of]
        # The source's row for each new one.
        self.rows = (layout.starts[self.episodes] + starts)[self.piece_of] + self.step
        self.cut_short = layout.starts[self.episodes] + stops < layout.stops[self.episodes]

    def changed(self) -> dict[str, np.ndarray]:
        new = self._flags()
        for name, role in self.layout.roles.items():
            array = self.layout.arrays[name]
            if role in (*EXACT, Role.STEP) and is_column(array, self.layout.rows):
                new[name] = self._per_row(role, array[:].reshape(-1))
            elif name not in new and (is_column(array, array.shape[0]) if array.shape else len(self.ends) == 1):
                new[name] = self._per_episode(role, name)
        if self.layout.lagged:
            # What led to a piece's first observation belongs to a frame that is gone.
            for name in (*self.layout.action_paths, *self.layout.named(Role.REWARD)):
                if self.layout.arrays[name].shape[:1] == (self.layout.rows,):
                    opening = np.where(self.step == 0, self.layout.starts[self.episodes][self.piece_of], self.rows)
                    new[name] = self.layout.arrays[name][:][opening]
        elif self.layout.closing and not self.layout.named(Role.CLOSING):
            # Nothing but its blank action marks the row of a final observation.
            actions = new[self.layout.action_paths[0]] = self.layout.arrays[self.layout.action_paths[0]][:][self.rows]
            actions[self.ends - 1] = np.nan
        kinds = {name: self.layout.arrays[name].dtype for name in new}
        return {
            name: values.astype(kinds[name].kind if kinds[name].kind in "SU" else kinds[name])
            for name, values in new.items()
            if values is not None
        }

    def _flags(self) -> dict:
        """A piece that was cut short is truncated and done. It is terminal only if nothing else can mark its end."""
        layout, last = self.layout, self.ends - 1
        flags = {name: old[self.rows] for name, old in read_flags(layout.arrays, layout.rows, *FLAGS).items()}
        for name, values in flags.items():
            values[last] |= self.cut_short & (layout.roles[name] is not Role.TERMINAL)
        if flags and layout.span != "episode" and not layout.steps and not set(EXACT) & set(layout.roles.values()):
            unmarked = last[:-1][~np.any(list(flags.values()), axis=0)[last[:-1]]]
            best = min(flags, key=lambda name: (Role.TIMEOUT, Role.DONE, Role.TERMINAL).index(layout.roles[name]))
            flags[best][unmarked] = True
        return flags

    def _per_row(self, role: Role, old: np.ndarray) -> np.ndarray | None:
        if (
            role is Role.STEP
            and old.dtype.kind in "iuf"
            and old[0] in (0, 1)
            and (old[self.layout.starts] == old[0]).all()
        ):
            return old[self.rows] - (old[self.rows - self.step] - old[0])
        if role is Role.EPISODE and len(set(self.episodes)) < len(self.episodes):
            if old.dtype.kind in "iuf":
                return old.min() + self.piece_of
            return np.char.add(np.char.add(old[self.rows].astype(str), "_"), self.piece_of.astype(str))
        if role in (Role.END, Role.CLOSING):
            return self.step == self.lengths[self.piece_of] - 1
        return self.step == 0 if role is Role.START else None

    def _per_episode(self, role: Role | None, name: str) -> np.ndarray | None:
        layout, starts = self.layout, self.ends - self.lengths
        if role is Role.TERMINAL:
            return layout.terminated[self.episodes] & ~self.cut_short
        if role is Role.RETURN and layout.is_per_episode(name) and (rewards := layout.named(Role.REWARD)):
            return np.add.reduceat(layout.arrays[rewards[0]][:].reshape(-1)[self.rows], starts)
        if role is Role.START and not layout.is_per_episode(name):
            return starts[1:]
        return {Role.START: starts, Role.END: self.ends, Role.SPLIT: starts[1:], Role.LENGTH: self.lengths}.get(role)  # type: ignore[arg-type]
