"""State and actions in units that mean the same on every robot, whatever it was recorded in."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from scipy import ndimage

# Wider states are brought down to their principal components before a model or a distance sees them.
WIDEST = 64
# In units of spread. A wilder value is no more of a fault, and would overflow.
FARTHEST = 30


class Channels:
    """Columns of about unit spread, with their names. An angle that wraps round becomes its cosine and sine."""

    def __init__(self, raw: np.ndarray, names: Sequence[str]) -> None:
        self.turn = np.array([_full_turn(column) for column in raw.T])
        wraps = np.flatnonzero(self.turn)
        angles = raw[:, wraps] * (2 * np.pi / self.turn[wraps])
        values = np.hstack([raw, np.sin(angles)])
        values[:, wraps] = np.cos(angles)
        self.names = [*names, *(names[column] for column in wraps.tolist())]
        tame = _without_extremes(values)
        self.mean, self.scale = tame.mean(axis=0, dtype=float), _scale(tame)
        self.values = ((values - self.mean) / self.scale).clip(-FARTHEST, FARTHEST).astype(np.float32)
        # Dimensions that are on or off, such as a gripper's command or a contact.
        self.switches = np.array([len(np.unique(column)) <= 3 for column in self.values.T])
        self.lowest = np.quantile(raw, 0.001, axis=0)

    def in_recorded_units(self, values: np.ndarray) -> np.ndarray:
        raw, sines = np.split(values * self.scale + self.mean, [len(self.turn)], axis=1)
        wraps = np.flatnonzero(self.turn)
        turn, lowest = self.turn[wraps], self.lowest[wraps]
        raw[:, wraps] = (np.arctan2(sines, raw[:, wraps]) * turn / (2 * np.pi) - lowest) % turn + lowest
        return raw.astype(np.float32)

    def listed(self, columns: Sequence[int]) -> str:
        if not columns:
            return "many dimensions"
        names = list(dict.fromkeys(self.names[column] for column in columns))
        return ", ".join(names) if len(names) <= 3 else f"{names[0]}, {names[1]} and {len(names) - 2} more"


def _full_turn(column: np.ndarray) -> float:
    """2 pi or 360 for an angle that leaps from one end of its range to the other, and otherwise 0."""
    span, steps = np.ptp(np.quantile(column, (0.001, 0.999))), np.abs(np.diff(column))
    for turn in (2 * np.pi, 360.0):
        if 0.9 * turn < span < 1.001 * turn and (np.abs(steps / turn - 0.95) <= 0.05).any():
            return turn
    return 0.0


def _without_extremes(values: np.ndarray) -> np.ndarray:
    """One wild reading, or one episode in other units, must not set the scale and so hide every other fault."""
    low, high = np.quantile(values, (0.05, 0.95), axis=0)
    reach = np.where(high > low, 2 * (high - low), np.inf)
    return values.clip(low - reach, high + reach)


def _scale(values: np.ndarray) -> np.ndarray:
    """Each column's spread, widened for one that is mostly noise: an idle joint must not count like a busy one."""
    spread = values.std(axis=0, dtype=float)
    moving = spread > 1e-6 * np.abs(values).max(axis=0)
    spread = np.where(moving, spread, np.maximum(np.abs(values).max(axis=0), 1))
    if len(values) < 3:
        return spread
    roughness = np.quantile(np.abs(np.diff(values, 2, axis=0)), 0.8, axis=0) / spread
    rough = roughness[moving & (roughness > 0)]
    return spread * np.clip(roughness / max(0.3, 2 * np.quantile(rough, 0.25)), 1, 10) if len(rough) else spread


def principal_components(values: np.ndarray, count: int) -> np.ndarray:
    if values.shape[1] <= count:
        return values
    sample = values[:: max(1, len(values) // 2000)].astype(np.float32)
    mean = sample.mean(axis=0)
    axes = np.linalg.svd(sample - mean, full_matrices=False)[2][:count].T
    return np.concatenate([(block - mean) @ axes for block in np.array_split(values, len(values) // 10_000 + 1)])


@dataclasses.dataclass(frozen=True)
class Signals:
    """Arrays have a row for each frame of the dataset."""

    # None for a dataset of pictures alone.
    state: Channels | None
    actions: Channels
    discrete: bool
    # Where the robot is: the state or, without one, a few numbers that sum up the pictures.
    position: np.ndarray
    ends: np.ndarray
    fps: float | None

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.append(0, self.ends[:-1])

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    @functools.cached_property
    def episodes(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise([0, *self.ends.tolist()])]

    @functools.cached_property
    def episode_of(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.ends)), self.lengths)

    @functools.cached_property
    def frames_done(self) -> np.ndarray:
        return np.arange(self.ends[-1]) - self.starts[self.episode_of]

    @functools.cached_property
    def frames_left(self) -> np.ndarray:
        return self.lengths[self.episode_of] - self.frames_done - 1

    @functools.cached_property
    def window(self) -> int:
        """Frames in the shortest stretch that is judged as one: a second, unless episodes are short or untimed."""
        length = float(np.median(self.lengths))
        return max(5, round(min(self.fps, length / 6) if self.fps else min(30, length / 12)))

    @functools.cached_property
    def path(self) -> np.ndarray:
        """The position without its jitter."""
        return self.rolling_mean(self.position, max(2, self.window // 3))

    @functools.cached_property
    def speed(self) -> np.ndarray:
        return np.linalg.norm(self.step(self.path), axis=1)

    def outline(self, episode: int, points: int) -> np.ndarray:
        """Positions at even steps along an episode's path, whatever its pace."""
        frames = self.episodes[episode]
        travelled = np.cumsum(self.speed[frames])
        return self.path[frames][np.searchsorted(travelled, np.linspace(0, 1, points) * travelled[-1])]

    def nearby(self, offset: int, frames: np.ndarray | None = None) -> np.ndarray:
        """The frame `offset` later than each one, or the nearest to that within its episode."""
        frames = np.arange(self.ends[-1]) if frames is None else frames
        episode = self.episode_of[frames]
        return np.clip(frames + offset, self.starts[episode], self.ends[episode] - 1)

    def step(self, values: np.ndarray) -> np.ndarray:
        """The change since the frame before, which is 0 at an episode's first."""
        return values - values[self.nearby(-1)]

    def each_episode(self, function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
        return np.concatenate([function(values[episode]) for episode in self.episodes])

    def rolling_mean(self, values: np.ndarray, size: int) -> np.ndarray:
        return self.each_episode(lambda part: ndimage.uniform_filter1d(part, size, axis=0), values)

    def rolling_median(self, values: np.ndarray, size: int) -> np.ndarray:
        def columns_end_to_end(part: np.ndarray) -> np.ndarray:
            # SciPy has a fast median filter for one dimension only.
            padded = np.pad(part.T, ((0, 0), (size, size)), "reflect")
            return ndimage.median_filter(padded.ravel(), size | 1).reshape(padded.shape)[:, size:-size].T

        return self.each_episode(columns_end_to_end, values)

    def throughout(self, values: np.ndarray) -> np.ndarray:
        """Each episode's median, at all of its frames."""
        return np.repeat([np.median(values[episode], axis=0) for episode in self.episodes], self.lengths, axis=0)

    def over_runs(self, holds: np.ndarray, amounts: np.ndarray | None = None) -> np.ndarray:
        """At each frame where `holds`, the sum of `amounts` (or the count of frames) over that unbroken run."""
        begins = np.append(True, holds[1:] != holds[:-1])
        begins[self.starts] = True
        run = np.cumsum(begins) - 1
        return np.bincount(run, amounts)[run].astype(np.float32) * holds

    def duration(self, frames: int) -> str:
        return (
            f"{frames / self.fps:.2g} s" if self.fps and frames >= self.fps else f"{frames} frame{'s' * (frames != 1)}"
        )
