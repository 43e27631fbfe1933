"""Snippets: the runs of frames that are masked and scored."""

import dataclasses
from typing import Literal

import numpy as np

from r2rise import limits
from r2rise.errors import InputError


@dataclasses.dataclass(frozen=True)
class Snippets:
    """A row for each snippet. `start` and `stop` count within the episode; `first` counts over all frames."""

    episode: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    first: np.ndarray

    @classmethod
    def cut(cls, episode_ends: np.ndarray, snippet: int | Literal["episode"]) -> "Snippets":
        lengths = np.diff(episode_ends, prepend=0)
        length = int(lengths.max()) if snippet == "episode" else snippet
        counts = -(-lengths // length)
        limits.require_within("snippets", int(counts.sum()), limits.SNIPPETS, "Raise `snippet`.")
        if counts.sum() < 2:
            raise InputError(
                f"the {episode_ends[-1]} frames make one snippet, with nothing to compare. Lower `snippet`."
            )
        episode = np.repeat(np.arange(len(lengths)), counts)
        start = (np.arange(len(episode)) - (np.cumsum(counts) - counts)[episode]) * length
        return cls(
            episode, start, np.minimum(start + length, lengths[episode]), (episode_ends - lengths)[episode] + start
        )

    def __len__(self) -> int:
        return len(self.episode)

    @property
    def lengths(self) -> np.ndarray:
        return self.stop - self.start

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """How published tables name a snippet."""
        return {"episode": self.episode, "start": self.start, "stop": self.stop}

    def frames(self, mask: np.ndarray) -> np.ndarray:
        """Indices of the frames that a mask keeps."""
        return np.flatnonzero(np.repeat(mask, self.lengths))

    def total(self, per_frame: np.ndarray) -> np.ndarray:
        """Sum over each snippet's frames, along the last axis."""
        return np.add.reduceat(per_frame, self.first, axis=-1)
