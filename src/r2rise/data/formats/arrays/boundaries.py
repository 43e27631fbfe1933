"""Where episodes end in arrays that hold them one after another. Every marker counts, and they must agree."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from r2rise.data.formats.arrays.names import BOUNDARY_WORDS, EXACT, FLAGS, Role, plain, role_of
from r2rise.errors import InputError

# A flag that stays set for this many rows describes a state, such as being at the goal, and not that many ends.
STICKY = 3


def is_column(array: Any, rows: int) -> bool:
    return array.shape in ((rows,), (rows, 1))


def read_flags(arrays: Mapping[str, Any], rows: int, *roles: Role) -> dict[str, np.ndarray]:
    """The arrays of these roles that have a value for each row."""
    found = {}
    for name, array in arrays.items():
        if role_of(name) in roles and is_column(array, rows):
            found[name] = _as_flags(name, array[:].reshape(-1), rows)
    return found


def episode_ends(arrays: Mapping[str, Any], rows: int, given: np.ndarray | None, step_limit: int | None) -> np.ndarray:
    """`given` are ends that the layout itself makes, as a file or a row for each episode does."""
    exact = _exact_ends(arrays, rows, given)
    partial = _flagged_ends(arrays, rows, exact[1] if exact else given) | _restarts(arrays, rows)
    if exact:
        ends = exact[1]
    elif given is None and not partial and not read_flags(arrays, rows, *FLAGS):
        raise InputError(
            "nothing marks its episodes. Add episode_starts, true at each episode's first frame. "
            f"It has {', '.join(list(arrays)[:20])}."
        )
    else:
        ends = np.unique(np.concatenate([[rows] if given is None else given, *partial.values()])).astype(int)
        if given is None and not any(
            role_of(name) in (Role.TIMEOUT, Role.STEP) and len(partial[name]) for name in partial
        ):
            ends = _with_timeouts(arrays, ends, step_limit)
    for name, marked in ((partial if exact else {}) | _unknown_markers(arrays, rows, ends)).items():
        if len(stray := np.setdiff1d(marked, ends)):
            by = exact[0] if exact else "the other arrays"
            raise InputError(
                f"{name} seems to mark an episode's end after row {stray[0] - 1}, but by {by} none ends there. "
                f"If {name} is right, mark every episode in episode_starts. If it means something else, rename it."
            )
    return ends


def require_one_episode(arrays: Mapping[str, Any], rows: int) -> None:
    """Of a group that is taken for an episode. A flag of success may come and go in one, so a few prove nothing."""
    found = dict([exact] if (exact := _exact_ends(arrays, rows, None)) else [])
    for name, flags in read_flags(arrays, rows, *FLAGS).items():
        if np.count_nonzero(flags) > STICKY and not (flags[1:] & flags[:-1]).any():
            found[name] = np.flatnonzero(flags) + 1
    for name, ends in found.items():
        if len(ends) > 1:
            raise InputError(
                f"by {name}, a group holds {len(ends)} episodes, but each group is taken for one. "
                "Give each episode a group, or save each group as a file and list those in `demos`."
            )


def _as_flags(name: str, values: np.ndarray, rows: int) -> np.ndarray:
    if len(values) != rows or not _is_binary(values):
        raise InputError(f"{name} must have a 0 or 1 for each of {rows} actions.")
    return values.astype(bool)


def _is_binary(values: np.ndarray) -> bool:
    return values.dtype.kind == "b" or (values.dtype.kind in "iuf" and bool(((values == 0) | (values == 1)).all()))


def _exact_ends(arrays: Mapping[str, Any], rows: int, given: np.ndarray | None) -> tuple[str, np.ndarray] | None:
    found = {}
    for name, array in arrays.items():
        role = role_of(name)
        if role in EXACT and array.shape and is_column(array, array.shape[0]):
            ends = _ends_by(role, name, array[:].reshape(-1), rows)
            if ends is not None:
                found[name] = ends if given is None else np.union1d(ends, given)
    if not found:
        return None
    (first, ends), *others = found.items()
    for name, other in others:
        if not np.array_equal(ends, other):
            raise InputError(
                f"{first} gives {len(ends)} episodes and {name} gives {len(other)}, which first differ after row "
                f"{min(np.setxor1d(ends, other), default=rows) - 1}. Remove or rename the one that is wrong."
            )
    return first, ends


def _ends_by(role: Role | None, name: str, values: np.ndarray, rows: int) -> np.ndarray | None:
    """None where the array turns out to be something else, such as a column of frame numbers."""
    each_row = len(values) == rows
    if role is Role.EPISODE:
        return _ends_of_ids(name, values) if each_row else None
    if each_row and role in (Role.SPLIT, Role.LENGTH) and (role is Role.SPLIT or values.sum() != rows):
        return None
    if each_row and role is not Role.LENGTH:
        flags = _as_flags(name, values, rows)
        return np.append(np.flatnonzero(flags[1:] if role is Role.START else flags[:-1]) + 1, rows)
    if (
        role is Role.CLOSING
        or values.dtype.kind not in "iuf"
        or (len(values) > 2 and _is_binary(values) and role is not Role.LENGTH)
    ):
        raise InputError(f"{name} must have a 0 or 1 for each of {rows} actions, but has {len(values)} values.")
    ends = {Role.LENGTH: np.cumsum(values), Role.END: values}.get(role, np.append(values, rows))  # type: ignore[arg-type]
    if role is Role.START and ends[0] == 0:
        ends = ends[1:]
    if not len(ends) or ends[-1] != rows or (ends % 1).any() or (np.diff(ends.astype(int), prepend=0) < 0).any():
        verb = "add up" if role is Role.LENGTH else "rise"
        raise InputError(f"{name} must be whole numbers that {verb} to the number of actions, {rows}.")
    return ends.astype(int)


def _ends_of_ids(name: str, ids: np.ndarray) -> np.ndarray:
    if len(blank := np.flatnonzero(np.isnan(ids) if ids.dtype.kind == "f" else ids == "")):
        raise InputError(f"{name} is empty in row {blank[0]}. Give every row its episode.")
    ends = np.append(np.flatnonzero(ids[1:] != ids[:-1]) + 1, len(ids))
    _, first_seen = np.unique(ids[ends - 1], return_index=True)
    if len(again := np.setdiff1d(np.arange(len(ends)), first_seen)):
        row = ends[again[0] - 1]
        raise InputError(
            f"{name} returns to {ids[row]} in row {row}. Sort the rows by episode and time, or if these are different "
            "episodes, give each its own number."
        )
    return ends


def _flagged_ends(arrays: Mapping[str, Any], rows: int, known: np.ndarray | None) -> dict[str, np.ndarray]:
    flags = read_flags(arrays, rows, *FLAGS)
    for name, array in arrays.items():
        # imitation's `terminal` has a value for each episode.
        if role_of(name) in FLAGS and name not in flags and array.shape not in ((), getattr(known, "shape", ())):
            raise InputError(f"{name} must have a 0 or 1 for each of {rows} actions, but has shape {array.shape}.")
    ends = {name: np.flatnonzero(values) + 1 for name, values in flags.items()}
    sticky = [name for name in ends if _is_sticky(ends[name], known)]
    if (
        sticky
        and known is None
        and not any(len(ends[n]) and role_of(n) is not Role.TERMINAL for n in {*ends} - {*sticky})
    ):
        raise InputError(
            f"{sticky[0]} stays set for several rows on end, so it does not say where episodes end. "
            "Add timeouts, or episode_starts."
        )
    return {name: marked for name, marked in ends.items() if name not in sticky}


def _is_sticky(marked: np.ndarray, known: np.ndarray | None) -> bool:
    if (marked[STICKY - 1 :] - marked[: max(0, len(marked) - STICKY + 1)] == STICKY - 1).any():
        return True
    if known is None:
        return False
    # Two rows are enough if they lead into an end that is known, and the first is not one.
    return bool(np.isin(np.setdiff1d(marked[:-1][np.diff(marked) == 1], known) + 1, known).any())


def _restarts(arrays: Mapping[str, Any], rows: int) -> dict[str, np.ndarray]:
    found = {}
    for name, array in arrays.items():
        if role_of(name) is Role.STEP and is_column(array, rows) and array.dtype.kind in "iuf":
            steps = array[:].reshape(-1)
            changes = np.diff(steps.astype(float))
            # A clock may jitter backwards, but a counter does so only in a new episode.
            counter = len(changes) and np.median(changes) == 1
            restarts = changes <= 0 if counter else (changes < 0) & (steps[1:] == steps.min())
            if (changes[restarts] < 0).any():
                found[name] = np.flatnonzero(restarts) + 1
    return found


def _with_timeouts(arrays: Mapping[str, Any], ends: np.ndarray, step_limit: int | None) -> np.ndarray:
    """Add the ends of episodes that met the time limit, which flags for terminal states leave out."""
    rows, named = int(ends[-1]), {role_of(name): array for name, array in arrays.items()}
    now, after = named.get(Role.OBSERVATION, named.get(Role.STATE)), named.get(Role.NEXT_OBSERVATION)
    if now is not None and after is not None and len(now.shape) == 2 and now.shape == after.shape:
        jumps = np.flatnonzero(~np.isclose(now[:][1:], after[:][:-1], atol=1e-5).all(axis=1)) + 1
        if len(jumps) > rows / 2 > 5:
            raise InputError(
                "most rows do not start where the row before led, so these are shuffled transitions and not episodes. "
                "Save them in the order in which they were played."
            )
        return np.union1d(ends, jumps)
    lengths = np.diff(ends, prepend=0)
    if not step_limit or lengths.max() <= step_limit:
        return ends
    for name, flags in read_flags(arrays, rows, Role.DONE).items():
        if flags[-1]:
            raise InputError(
                f"by {name}, an episode has {lengths.max()} frames, but the environment stops at {step_limit}. If "
                f"{name} leaves out time limits, call it `terminals`. Otherwise raise max_episode_steps."
            )
    cuts = [np.arange(end - length + step_limit, end, step_limit) for end, length in zip(ends, lengths, strict=True)]
    return np.union1d(ends, np.concatenate(cuts))


def _unknown_markers(arrays: Mapping[str, Any], rows: int, ends: np.ndarray) -> dict[str, np.ndarray]:
    """Arrays with no role whose name and values both suggest boundaries."""
    found = {}
    for name, array in arrays.items():
        if (
            role_of(name) in (None, Role.BOOKKEEPING)
            and BOUNDARY_WORDS.search(plain(name))
            and is_column(array, rows)
            and array.dtype.kind in "biuf"
        ):
            values = array[:].reshape(-1)
            if _is_binary(values):
                marked = np.flatnonzero(values != (values.mean() > 0.5))
                # It may flag first rows or last ones.
                if not _is_sticky(marked, None) and not np.isin(marked, [0, *ends]).all():
                    found[name] = marked + 1
            elif values.dtype.kind in "iu" and (values[1:] >= values[:-1]).all() and len(set(values)) < rows / 2:
                found[name] = np.flatnonzero(values[1:] != values[:-1]) + 1
    return found
