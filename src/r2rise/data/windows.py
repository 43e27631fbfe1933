"""Windows of consecutive frames that never cross a gap: the end of an episode, or a removed frame."""

from functools import cached_property

import numpy as np


class Windows:
    """Frames are numbered over all episodes. `kept` lists those that may be seen, in order; by default, all."""

    def __init__(self, episode_ends: np.ndarray, kept: np.ndarray | None = None) -> None:
        self.episode_ends, self.kept = episode_ends, kept

    @cached_property
    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last frame of each unbroken run."""
        if self.kept is None:
            return np.r_[0, self.episode_ends[:-1]], self.episode_ends - 1
        begins = np.diff(self.kept, prepend=-2) > 1
        begins[1:] |= np.diff(np.searchsorted(self.episode_ends, self.kept, side="right")) > 0
        return self.kept[begins], self.kept[np.roll(begins, -1)]

    @property
    def pieces(self) -> np.ndarray:
        """A row of (episode, start, stop) for each unbroken run. `start` and `stop` count within the episode."""
        first, last = self._edges
        episode = np.searchsorted(self.episode_ends, first, side="right")
        offset = np.r_[0, self.episode_ends][episode]
        return np.stack([episode, first - offset, last + 1 - offset], axis=1)

    def history(self, frames: np.ndarray, length: int) -> np.ndarray:
        """(N, length) frames that end at each of `frames`. A run's first frame stands in for those before it."""
        if length == 1:
            return frames[:, None]
        return np.maximum(frames[:, None] + np.arange(1 - length, 1), self._edges[0][self._run_of(frames), None])

    def ahead(self, frames: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """(N, length) frames that start at each of `frames`, and which are real: a run's last frame pads the rest."""
        if length == 1:
            return frames[:, None], np.ones((len(frames), 1), bool)
        wanted, last = frames[:, None] + np.arange(length), self._edges[1][self._run_of(frames), None]
        return np.minimum(wanted, last), wanted <= last

    def _run_of(self, frames: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._edges[1], frames)
