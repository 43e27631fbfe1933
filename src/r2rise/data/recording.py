"""What a format's reader gives: raw episodes of named features, not yet fitted to any environment."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from r2rise.data.store import PER_FRAME, Episode
from r2rise.errors import InputError

Item = TypeVar("Item")
# The key of the actions' names in `Recording.names`.
ACTION = "action"


class Piece(NamedTuple):
    """An unbroken run of one episode's frames."""

    episode: int
    start: int
    stop: int


@dataclasses.dataclass(frozen=True)
class Recording:
    """A dataset as its format holds it.

    An episode's `observations` map each feature's name to its T or T + 1 rows: an array, a `Camera`, or anything with
    `shape`, `dtype` and slicing, which is read only if it is used. `final_observation`, where the format keeps it
    apart, maps the same names to one row each.
    """

    format: str
    episodes: Sequence[Episode]
    # Writes these pieces, an episode each, to a new path in the source's own layout.
    write: Callable[[Path, Sequence[Piece]], None]
    fps: float | None = None
    # The names of each feature's dimensions, where the source has them.
    names: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    # Features, such as timestamps, that learners see only if `observation_keys` lists them.
    extras: frozenset[str] = frozenset()
    # Copies the whole source to a new path, with these episodes listed in the format's own way.
    write_with_list: Callable[[Path, Sequence[int]], None] | None = None


class Lazy(Sequence[Item], Generic[Item]):
    """A list whose items are made when they are asked for, and not kept."""

    def __init__(self, count: int, make: Callable[[int], Item]) -> None:
        self._count, self._make = count, make

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._make(range(self._count)[index])

    def __iter__(self) -> Iterator[Item]:
        return map(self._make, range(self._count))


def kept_pieces(episode_ends: np.ndarray, keep: np.ndarray) -> list[Piece]:
    """`keep` has a flag for each frame."""
    return [
        Piece(episode, int(start), int(stop))
        for episode, flags in enumerate(np.split(keep.astype(bool), episode_ends[:-1]))
        for start, stop in np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    ]


def cut_episodes(episodes: Iterable[Episode], pieces: Sequence[Piece]) -> Iterator[Episode]:
    """Pieces of a store's episodes. A piece's final observation is the one that really followed it."""
    by_episode = {number: list(own) for number, own in itertools.groupby(pieces, lambda piece: piece.episode)}
    for number, episode in enumerate(episodes):
        for _, start, stop in by_episode.get(number, ()):
            changed = {name: rows[start:stop] for name in PER_FRAME if (rows := getattr(episode, name)) is not None}
            if stop < len(episode.actions):
                changed |= {"final_observation": episode.observations[stop], "terminated": False}
            yield episode._replace(**changed, seed=None if start else episode.seed)


@contextlib.contextmanager
def reading(place: object) -> Iterator[None]:
    """Put the place in front of whatever goes wrong in a user's file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
    except (PermissionError, MemoryError) as error:
        raise InputError(f"{place} cannot be read: {error!r}.") from error
    except Exception as error:  # each library has its own kinds
        raise InputError(f"{place} cannot be read ({error!r}). It may be truncated: copy or save it again.") from error
