"""Arrays that hold one or many episodes, and which of their rows belong to each."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from r2rise import limits
from r2rise.data.formats.arrays.boundaries import episode_ends, is_column, read_flags, require_one_episode
from r2rise.data.formats.arrays.lag import opens_with_dummy_actions, say_once
from r2rise.data.formats.arrays.names import EXACT, FLAGS, Role, feature_name, role_of
from r2rise.data.formats.arrays.rows import Buffered, Rows, Unstacked
from r2rise.data.formats.arrays.stacks import is_stacked, unpadded_lengths
from r2rise.data.store import Episode
from r2rise.errors import InputError

LONGEST_LABEL = 200


class Layout:
    """`span` says what the arrays are known to hold: one "episode", a "file" of one or more, or a whole "dataset"."""

    def __init__(self, arrays: Mapping[str, Any], span: str, step_limit: int | None = None) -> None:
        self.stored = {name: array for name, array in arrays.items() if array.shape is not None}
        self.span = span
        self.roles = {name: role_of(name) for name in self.stored}
        for array in self.stored.values():
            limits.require_array_fits(array.shape, array.dtype)
        self.action_paths = self._actions()
        self.observation_paths = self._observations()
        actions, observation = self.stored[self.action_paths[0]], self.stored[self.observation_paths[0]]
        if not actions.shape or not observation.shape:
            raise InputError("its observations and its actions each need a row for every step.")
        stacked = span != "episode" and is_stacked(self.stored, actions, observation, span == "file")
        # Room for an episode, if they are stacked.
        self.steps = actions.shape[1] if stacked else None
        self.arrays = {name: self._flat(array) for name, array in self.stored.items()}
        self.rows = self.arrays[self.action_paths[0]].shape[0]
        if self.steps:
            self.starts, self.stops = self._stacked_bounds(unpadded_lengths(self.stored, actions, observation))
        else:
            self.stops = self._ends(step_limit)
            self.starts = np.append(0, self.stops)[:-1]
        # Whether each row holds the action and reward that led to its observation, as Dreamer and DrQ write them.
        self.lagged = self._has_opening_rows()
        # Whether each episode has a row more than it has frames, for its final observation.
        self.closing = self.lagged or self._has_closing_rows()
        self.stops = self.stops - self.closing
        for name in (*self.action_paths, *self.observation_paths, *self.named(Role.REWARD)[:1]):
            self._require_rows(name)

    def __len__(self) -> int:
        return len(self.starts)

    def rows_of(self, name: str, episode: int, start: int = 0, stop: int | None = None) -> tuple[int, int] | None:
        """An array's rows for these frames, with the next one where it holds final observations."""
        count, first = (self.arrays[name].shape or (None,))[0], int(self.starts[episode])
        last = int(self.stops[episode]) if stop is None else first + stop
        if count == self.rows:
            return first + start, last + self.closing
        if count == self.rows + len(self):
            return first + start + episode, last + episode + 1
        return None

    def is_per_episode(self, name: str) -> bool:
        return self.arrays[name].shape[:1] == (len(self),) and len(self) != self.rows

    @cached_property
    def extra_paths(self) -> list[str]:
        taken = (Role.ACTION, Role.NEXT_OBSERVATION, Role.REWARD, *FLAGS, *EXACT)
        others = (name for name, role in self.roles.items() if role not in taken and name not in self.observation_paths)
        return [name for name in others if len(self) and self.rows_of(name, 0) and not _is_pickled(self.stored[name])]

    def episode(self, index: int, labels: Mapping[str, str] | None = None) -> Episode:
        start, stop = int(self.starts[index]), int(self.stops[index])
        features = {
            feature_name(name): Rows(self.arrays[name], *self.rows_of(name, index))  # type: ignore[misc]
            for name in (*self.extra_paths, *self.observation_paths)
        }
        steps = slice(start + self.lagged, stop + self.lagged)
        parts = [self.arrays[name][steps] for name in self.action_paths]
        actions = parts[0] if len(parts) == 1 else np.column_stack(parts)
        rewards = next((self.arrays[name][steps] for name in self.named(Role.REWARD)), None)
        final = {feature: Rows(self.arrays[name], stop - 1, stop) for feature, name in self._following.items()}
        labels = {name: texts[index] for name, texts in self._labels.items()} | dict(labels or {})
        return Episode(features, actions, rewards, final or None, bool(self.terminated[index]), labels=labels)

    def named(self, role: Role | None) -> list[str]:
        return [name for name, found in self.roles.items() if found is role]

    def _actions(self) -> list[str]:
        """One array, or the parts of a group such as action/arm and action/gripper."""
        names = self.named(Role.ACTION)
        whole = [name for name in names if not {"/", "."} & set(feature_name(name))]
        if not names:
            raise InputError(
                f"it has no array named actions, action or acts, only {list(self.stored)[:20]}. Rename one."
            )
        if len(whole) > 1:
            raise InputError(f"{' and '.join(whole)} could each be the actions. Rename all but one.")
        return whole or names

    def _observations(self) -> list[str]:
        names = self.named(Role.OBSERVATION)
        if not names:
            names, rows = self.named(Role.STATE), self.stored[self.action_paths[0]].shape[:1]
            # Beside a state, a lone column is a label or a statistic.
            unnamed = (name for name in self.named(None) if len(self.stored[name].shape) > bool(names))
            names = names + [
                name for name in unnamed if self.stored[name].shape[:1] >= rows and not _is_pickled(self.stored[name])
            ]
        if not names:
            raise InputError(
                f"it has no array named obs, observations or states, only {list(self.stored)[:20]}. Rename one."
            )
        return names

    def _flat(self, array: Any) -> Any:
        if self.steps and len(array.shape) > 1 and array.shape[1] in (self.steps, self.steps + 1):
            array = Unstacked(array)
        return Buffered(array) if array.shape and not isinstance(array, np.ndarray) else array

    def _ends(self, step_limit: int | None) -> np.ndarray:
        whole = np.array([self.rows])
        if self.span == "episode":
            require_one_episode(self.arrays, self.rows)
            return whole
        if not self.rows:
            return whole[:0]
        return episode_ends(self.arrays, self.rows, whole if self.span == "file" else None, step_limit)

    def _stacked_bounds(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        firsts = np.arange(len(lengths)) * (self.steps or 0)
        if lengths.sum() < self.rows:
            return firsts, firsts + lengths
        per_row = {name: array for name, array in self.arrays.items() if array.shape[:1] == (self.rows,)}
        ends = episode_ends(per_row, self.rows, firsts + lengths, None)
        return np.append(0, ends)[:-1], ends

    def _has_opening_rows(self) -> bool:
        if self.arrays[self.observation_paths[0]].shape[0] != self.rows or self.named(Role.NEXT_OBSERVATION):
            return False
        actions = [self.arrays[name] for name in self.action_paths]
        if found := opens_with_dummy_actions(self.arrays, actions, self.starts, self.stops):
            say_once()
        return found

    def _has_closing_rows(self) -> bool:
        if self.named(Role.CLOSING):
            return True
        actions = self.arrays[self.action_paths[0]]
        if actions.dtype.kind != "f" or not len(self) or self.arrays[self.observation_paths[0]].shape[0] != self.rows:
            return False
        return all(stop > 1 and np.isnan(actions[stop - 1 : stop]).all() for stop in self.stops.tolist())

    def _require_rows(self, name: str) -> None:
        count, extra = (self.arrays[name].shape or (0,))[0], name in self.observation_paths
        if count != self.rows and not (extra and count == self.rows + len(self)):
            also = f", or {self.rows + len(self)} with each episode's last observation" if extra else ""
            raise InputError(f"{name} has {count} rows, but there are {self.rows} actions. It needs as many{also}.")

    @cached_property
    def _following(self) -> dict[str, str]:
        """For each feature, the array of what came next."""
        names = [name for name in self.named(Role.NEXT_OBSERVATION) if self.arrays[name].shape[:1] == (self.rows,)]
        if len(names) == 1 and "/" not in names[0].removeprefix("data/"):
            return {feature_name(self.observation_paths[0]): names[0]}
        return {feature_name(name): name for name in names}

    @cached_property
    def terminated(self) -> np.ndarray:
        def at_ends(role: Role) -> list[np.ndarray]:
            each = [self.arrays[name][:] for name in self.named(role) if self.is_per_episode(name)]
            each += [self.arrays[name][()] for name in self.named(role) if not self.arrays[name].shape]
            flags = read_flags(self.arrays, self.rows, role).values()
            return [np.reshape(values, -1) for values in each] + [f[self.stops - 1 + self.closing] for f in flags]

        none = [np.zeros(len(self), bool)]
        if terminal := at_ends(Role.TERMINAL):
            return np.any(terminal, axis=0) | none[0]
        return np.any(at_ends(Role.DONE) + none, axis=0) & ~np.any(at_ends(Role.TIMEOUT) + none, axis=0)

    @cached_property
    def _labels(self) -> dict[str, list[str]]:
        """Single values, arrays with a value for each episode, and columns that change only between episodes."""
        labels = {}
        for name, array in self.arrays.items():
            role = self.roles[name]
            if role not in (None, Role.BOOKKEEPING, Role.SUCCESS) or _is_pickled(self.stored[name]):
                continue
            if not array.shape:
                values = [array[()]] * len(self)
            elif self.is_per_episode(name) and is_column(array, len(self)):
                values = array[:].reshape(-1)
            elif self.rows_of(name, 0) and (
                len(array.shape) == 1 or (array.shape[1:] == (1,) and array.dtype.kind != "f")
            ):
                values = self._of_each_episode(name, any_row=role is Role.SUCCESS)
            else:
                continue
            if len(values) and None not in (texts := [as_label(value) for value in values]):
                labels[feature_name(name)] = texts
        return labels  # type: ignore[return-value]

    def _of_each_episode(self, name: str, *, any_row: bool) -> list[Any]:
        column, values = self.arrays[name], []
        for episode in range(len(self)):
            start, stop = self.rows_of(name, episode) or (0, 0)
            if start == stop or as_label(column[start : start + 1].flat[0]) is None:
                return []
            rows = column[start:stop].reshape(-1)
            if not any_row and (rows != rows[0]).any():
                return []
            values.append(max(rows) if any_row else rows[0])
        return values


def _is_pickled(array: Any) -> bool:
    return getattr(array, "pickled", False)


def as_label(value: Any) -> str | None:
    """A number or a short text as text, and anything else as None."""
    value = value.item() if isinstance(value, np.generic | np.ndarray) and np.size(value) == 1 else value
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, int | float):
        return str(int(value)) if value % 1 == 0 else str(value)
    return value if isinstance(value, str) and len(value) <= LONGEST_LABEL else None
