"""Signs that data of the right shape still comes from another environment, or is in other units."""

from typing import Any

import numpy as np
from gymnasium import spaces

from r2rise.data.batches import split
from r2rise.data.observations import Encoder
from r2rise.data.target import Target
from r2rise.errors import InputError

# Glitches and an episode's last steps leave the bounds. More than this share of the frames does not.
MOST_OUTSIDE = 0.1
# Whole-numbered actions with at most this many values are choices.
MOST_CHOICES = 32


class Plausibility:
    """Gathers what the checks need, an episode at a time."""

    def __init__(self, target: Target, encoder: Encoder, action_scale: str | None) -> None:
        self.target, self.action_scale = target, action_scale
        self.low, self.high = _state_bounds(encoder)
        self.frames, self.brightest = 0, -1
        self.outside, self.total, self.squares = (np.zeros(len(self.low)) for _ in range(3))
        self.starts: list[np.ndarray] = []
        self.actions: list[np.ndarray] = []

    def add(self, observations: np.ndarray, raw_actions: np.ndarray) -> None:
        if self.target.env is None:
            return
        image, state = split(observations)
        self.frames += len(observations)
        self.actions.append(raw_actions.reshape(len(raw_actions), -1))
        if image is not None and self.brightest <= 1:
            self.brightest = max(self.brightest, int(image.max()))
        if state is not None:
            self.starts.append(state[0].copy())
            self.outside += ((state < self.low) | (state > self.high)).sum(axis=0)
            self.total += state.sum(axis=0, dtype=float)
            self.squares += np.einsum("ij,ij->j", state, state, dtype=float)

    def require(self) -> None:
        if not self.frames:
            return
        if self.brightest in (0, 1) and not self._starts_dark():
            raise InputError(
                f"no pixel in its images is above {self.brightest}, as when floats from 0 to 1 are cast to uint8. "
                "Multiply them by 255 first."
            )
        if self.starts:
            self._require_own_units()
        if isinstance(self.target.action_space, spaces.Box) and self.action_scale is None:
            self._require_own_actions(self.target.action_space, np.concatenate(self.actions))

    def _starts_dark(self) -> bool:
        return self.target.starts is not None and np.max(split(self.target.starts())[0]) <= 1  # type: ignore[arg-type]

    def _require_own_units(self) -> None:
        env, mean, worst = self.target.env, self.total / self.frames, int(self.outside.argmax())
        spread = np.sqrt(np.maximum(self.squares / self.frames - mean**2, 0))
        varying = spread > 1e-6
        frozen = not varying.any() and self.brightest < 0 and self.frames > 1
        if frozen and self.target.starts is not None and np.ptp(self.target.starts(), axis=0).any():
            raise InputError("all its observations are the same. Check how they were saved, such as their dtype.")
        if varying.any() and (np.abs(mean[varying]) < 0.01).all() and (np.abs(spread[varying] - 1) < 0.01).all():
            sign = "every entry of its observations has mean 0 and standard deviation 1, so they were standardised"
        elif self.outside[worst] > MOST_OUTSIDE * self.frames:
            sign = (
                f"entry {worst} of its observations lies outside {env}'s bounds in "
                f"{self.outside[worst] / self.frames:.0%} of the frames"
            )
        else:
            return
        if not self._starts_like_the_environment():
            raise InputError(
                f"{sign}. Policies are scored on {env}'s own observations: save those, in its order and units, or add "
                "a wrapper that gives the file's. Check `env` and observation_keys too."
            )

    def _starts_like_the_environment(self) -> bool:
        """Some environments declare bounds that they do not keep, and some standardise their own observations."""
        if self.target.starts is None:
            return False
        own: Any = split(self.target.starts())[1]
        slack = np.ptp(own, axis=0) / 2 + 1e-4
        inside = (self.starts >= own.min(axis=0) - slack) & (self.starts <= own.max(axis=0) + slack)
        return bool(inside.all(axis=1).mean() > 0.5)

    def _require_own_actions(self, space: spaces.Box, actions: np.ndarray) -> None:
        env, largest = self.target.env, np.abs(actions.astype(float)).max()
        choices = actions.shape[1] == 1 and actions.min() >= 0 and largest < MOST_CHOICES and not (actions % 1).any()
        if (
            choices
            and space.dtype.kind == "f"
            and (largest > space.high.max() or (actions.dtype.kind != "f" and space.low.min() < 0))
        ):  # type: ignore[union-attr]
            raise InputError(
                f"its actions are the whole numbers {np.unique(actions).astype(int).tolist()}, like a discrete "
                f"environment's, but {env} takes {space}. Check `env`. "
                "If they are right, set action_scale to `environment`."
            )
        reach = np.abs([space.low, space.high]).max()
        if space.is_bounded() and largest <= 1 and (1e6 > reach > 10 or (reach > 1.5 and largest > 0.99)):
            raise InputError(
                f"every action lies in [-1, 1], but {env} takes {space}. Set action_scale to `unit` if they were "
                "scaled to [-1, 1], or to `environment` if they are in its own units."
            )


def _state_bounds(encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """A little wider than the environment declares them."""
    lows, highs = [np.zeros(0)], [np.zeros(0)]
    for key in encoder.state_keys:
        part, endless = encoder.parts[key], np.full(encoder.widths[key], np.inf)
        lows.append(part.low.reshape(-1) if isinstance(part, spaces.Box) else -endless)
        highs.append(part.high.reshape(-1) if isinstance(part, spaces.Box) else endless)
    low, high = np.concatenate(lows), np.concatenate(highs)
    slack = np.nan_to_num(high - low, posinf=0) / 20 + 1e-3
    return low - slack, high + slack
