"""Generated robots, and faults to plant in any robot's episodes. The audit's benchmark and tests use both."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

# The state and the actions, a row for each frame.
Take = tuple[np.ndarray, np.ndarray]


class Planted(NamedTuple):
    kind: str
    start: int
    stop: int


def arm(episodes: int, *, fps: int = 30, actions: str = "position", task: int = 0, seed: int = 0) -> list[Take]:
    """A person steers six joints and a gripper through a pick and place, each time at another pace and to other spots.

    The servos follow late, through encoders of limited resolution, and one joint is idle. `actions` are a position,
    a step or a speed. Steps are in degrees, with a gripper from 0 to 100.
    """
    rng, route = np.random.default_rng([seed, task]), np.random.default_rng(task).uniform(-1, 1, (7, 6))
    takes = []
    for _ in range(episodes):
        waypoints = np.column_stack(
            [route + rng.normal(0, 0.1, 6) + rng.normal(0, 0.06, (7, 6)), [0, 0, 1, 1, 1, 0, 0]]
        )
        waypoints[:, 5] = 0.3
        moves = rng.lognormal(0.2, 0.2, 6) * rng.lognormal(0, 0.15) * (1 + task % 2)
        waits = rng.exponential(0.15, 7) + np.array([rng.uniform(0, 1), 0, 0, 0, 0, 0, rng.uniform(0, 1)])
        times = np.cumsum([0, *np.column_stack([waits, [*moves, 0]]).ravel()[:-1]])
        clock = np.arange(0, times[-1], 1 / fps)
        wanted = np.column_stack([np.interp(clock, times, column) for column in np.repeat(waypoints, 2, axis=0).T])
        wanted = ndimage.gaussian_filter1d(wanted, fps / 8, axis=0, mode="nearest")
        wander = ndimage.gaussian_filter1d(rng.normal(size=(len(clock), 5)), fps / 4, axis=0)
        wanted[:, :5] += wander * rng.lognormal(-4.5, 0.4) / wander.std()
        wanted[:, :6] += rng.normal(0, rng.lognormal(-7, 0.25), (len(clock), 6))
        wanted[:, 6] = wanted[:, 6].round()
        keep = np.exp(-12 / fps)
        state = wanted[0] + signal.lfilter([0, 1 - keep], [1, -keep], wanted - wanted[0], axis=0)
        state = ((state + rng.normal(0, 4e-4, state.shape)) / 0.0015).round() * 0.0015
        command = wanted.copy()
        if actions != "position":
            command[:, :6] = (wanted - state)[:, :6] * (fps if actions == "speed" else 1)
        units = np.array([*[57.3] * 6, 100]) if actions == "step" else 1
        takes.append(((state * units).astype(np.float32), (command * units).astype(np.float32)))
    return takes


def rover(episodes: int, *, seed: int = 0) -> list[Take]:
    """A cart with inertia is driven past two flags with five keys: none, or one of four directions."""
    rng, pushes = np.random.default_rng(seed), np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    takes = []
    for _ in range(episodes):
        place, speed, rows, keys = rng.normal(0, 1, 2), np.zeros(2), [], []
        for flag in np.array([[12, 3], [14, 15], [2, 18]]) + rng.normal(0, 0.7, (3, 2)):
            while np.linalg.norm(flag - place) > 0.8:
                rows.append([*place, *speed, *(flag - place)])
                need = 0.25 * (flag - place) / np.linalg.norm(flag - place) - speed
                keys.append(rng.integers(5) if rng.random() < 0.05 else np.argmax(pushes @ need))
                speed = 0.9 * speed + 0.04 * pushes[keys[-1]] + rng.normal(0, 0.003, 2)
                place = place + speed
        takes.append((np.array(rows, np.float32), np.array(keys)))
    return takes


class Planter:
    """Each public method plants one kind of fault in a copy of an episode. `strength` runs from 0 (faint) to 1."""

    def __init__(self, takes: list[Take], second: int, seed: int = 0) -> None:
        self.takes, self.second, self.rng = takes, second, np.random.default_rng(seed)
        self.state_spread, self.action_spread = (np.concatenate(part).std(axis=0) for part in zip(*takes, strict=True))
        self.discrete = takes[0][1].ndim == 1
        self.keys = np.unique(np.concatenate([actions for _, actions in takes])) if self.discrete else None

    def plant(self, kind: str, take: Take, strength: float) -> tuple[Take, Planted]:
        self.state, self.actions, self.strength = take[0].copy(), take[1].copy(), strength
        self.count = len(self.state)
        start, stop = getattr(self, kind)()
        return (self.state, self.actions), Planted(kind, start, stop)

    def noise(self) -> tuple[int, int]:
        start, stop = (0, self.count) if self.rng.random() < 0.4 else self._stretch(2, 4)
        part = self.actions[start:stop]
        if self.keys is not None:
            chance = self.rng.random(len(part)) < self._between(0.4, 1)
            part[chance] = self.rng.choice(self.keys, chance.sum())
        else:
            part += self.rng.normal(size=part.shape) * self.action_spread * self._between(0.05, 0.4)
        return start, stop

    def lag(self) -> tuple[int, int]:
        shift = max(1, round(self._between(0.1, 0.5) * self.second)) * self.rng.choice([-1, 1])
        self.actions = self.actions[np.clip(np.arange(self.count) - shift, 0, self.count - 1)]
        return 0, self.count

    def frozen(self) -> tuple[int, int]:
        start, stop = self._stretch(1, 3)
        columns = slice(None) if self.rng.random() < 0.6 else self._busiest(self.state[start:stop], self.state_spread)
        self.state[start:stop, columns] = self.state[start, columns]
        return start, stop

    def pause(self) -> tuple[int, int]:
        start, length = self._stretch(1, 1)[0], round(self._between(2, 5) * self.second)
        self._reorder(np.r_[:start, [start] * length, start : self.count])
        self._jitter(start, start + length)
        return start, start + length

    def redo(self) -> tuple[int, int]:
        start, stop = self._stretch(1.5, 3)
        self._reorder(np.r_[:stop, stop - 1 : start : -2, start : self.count])
        again = stop + (stop - start) // 2
        # A second try is not a copy of the first.
        drift = np.sin(np.linspace(0, np.pi, again - start))[:, None] * self.rng.normal(0, 0.05, self.state.shape[1])
        self.state[stop : stop + again - start] += (drift * self.state_spread)[: len(self.state) - stop]
        return start, again

    def unfinished(self) -> tuple[int, int]:
        stop = round(self._between(0.7, 0.4) * self.count)
        self._reorder(np.arange(stop))
        return stop - 1, stop

    def lost_frames(self) -> tuple[int, int]:
        start, stop = self._stretch(0.5, 1.5)
        self._reorder(np.r_[:start, stop : self.count])
        return start - 1, start + 1

    def spike(self) -> tuple[int, int]:
        frame = self._stretch(1, 1)[0]
        self.state[frame] += self.rng.normal(size=self.state_spread.shape) * self.state_spread * self._between(1, 3)
        return frame, frame + 1

    def miscalibrated(self) -> tuple[int, int]:
        if self.keys is not None:
            self.actions = np.roll(self.keys, 1)[np.searchsorted(self.keys, self.actions)]
        else:
            column = self._busiest(self.actions, self.action_spread)
            self.actions[:, column] += self.action_spread[column] * self._between(0.3, 1.5)
        return 0, self.count

    def _between(self, faint: float, strong: float) -> float:
        return faint * (strong / faint) ** self.strength

    def _stretch(self, shortest: float, longest: float) -> tuple[int, int]:
        """In seconds, within the middle of the episode."""
        length = min(round(self._between(shortest, longest) * self.second), self.count // 2)
        start = self.rng.integers(self.count // 7, self.count - self.count // 7 - length)
        return int(start), int(start + length)

    def _busiest(self, rows: np.ndarray, spread: np.ndarray) -> int:
        return int(np.argmax(rows.std(axis=0) * (spread > np.median(spread) / 4) / np.maximum(spread, 1e-9)))

    def _reorder(self, frames: np.ndarray) -> None:
        self.state, self.actions = self.state[frames], self.actions[frames]

    def _jitter(self, start: int, stop: int) -> None:
        """A robot that waits still has its sensors' noise."""
        self.state[start:stop] += self.rng.normal(size=self.state[start:stop].shape) * self.state_spread * 0.002


KINDS = ("noise", "lag", "frozen", "pause", "redo", "unfinished", "lost_frames", "spike", "miscalibrated")


def with_faults(
    takes: list[Take], second: int, each: int, seed: int = 0, kinds: tuple[str, ...] = KINDS
) -> tuple[list[Take], dict[int, Planted]]:
    """`each` faults of every kind, from faint to strong, in episodes chosen at random."""
    planter, takes, truth = Planter(takes, second, seed), list(takes), {}
    episodes = iter(planter.rng.permutation(len(takes)).tolist())
    for kind in kinds:
        for strength in (np.arange(each) + planter.rng.random(each)) / each:
            episode = next(episodes)
            takes[episode], truth[episode] = planter.plant(kind, takes[episode], strength)
    return takes, truth


GENERATED: dict[str, tuple[Callable[[int], list[Take]], int]] = {
    "arm, positions, 30 Hz": (lambda seed: arm(100, seed=seed), 30),
    "arm, steps in degrees, 10 Hz": (lambda seed: arm(100, fps=10, actions="step", seed=seed), 10),
    "arm, speeds, 50 Hz": (lambda seed: arm(100, fps=50, actions="speed", seed=seed), 50),
    "arm, three unlabelled tasks": (
        lambda seed: [take for task, count in enumerate((60, 25, 15)) for take in arm(count, task=task, seed=seed)],
        30,
    ),
    "rover, five keys": (lambda seed: rover(100, seed=seed), 15),
}
