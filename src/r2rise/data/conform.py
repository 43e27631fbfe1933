"""Bringing a recording's episodes to a target's spaces, and refusing what does not fit them."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from r2rise.config.data import DataSettings
from r2rise.data.batches import split
from r2rise.data.cameras import ArrayCamera, as_bytes, as_camera, channels_last
from r2rise.data.observations import is_image
from r2rise.data.pairing import Features, Pick, is_same_view, own_pairing, pairing_with, picture_shape
from r2rise.data.plausibility import Plausibility
from r2rise.data.recording import ACTION, Recording, reading
from r2rise.data.store import Episode
from r2rise.data.target import Target, space_of_actions
from r2rise.errors import InputError

# A Gaussian policy's unclipped actions can pass the bounds by this many radii; more means other units.
OVERSHOOT = 5


class Conformed:
    """The episodes of a recording, as learners see them. With no target, the spaces are the data's own."""

    def __init__(
        self, recording: Recording, place: str, settings: DataSettings, target: Target | None, *, finite: bool = True
    ) -> None:
        self.recording, self.place, self.settings, self.finite = recording, place, settings, finite
        with reading(place):
            self.features = Features(recording)
            if target is None:
                self.encoder, self.pairing = own_pairing(self.features, settings)
                target = Target(self.encoder, self._own_action_space())
            else:
                self.encoder, self.pairing = pairing_with(target.encoder, str(target.env), self.features, settings)
        self.target = target
        self.env = target.env or "the first episode"

    def __iter__(self) -> Iterator[Episode]:
        plausibility, with_rewards = Plausibility(self.target, self.encoder, self.settings.action_scale), set()
        episodes = iter(self.recording.episodes)
        for number in range(len(self.recording.episodes)):
            with reading(f"{self.place}, episode {number}"):
                raw = next(episodes)
                episode = self._episode(raw)
                with_rewards.add(raw.rewards is not None)
                if len(with_rewards) > 1:
                    raise InputError("only some episodes have rewards. Give all of them rewards, or none.")
            plausibility.add(episode.observations, np.asarray(raw.actions))
            yield episode
        with reading(self.place):
            next(episodes, None)  # a format may verify a checksum at its end
            plausibility.require()

    @property
    def state_names(self) -> list[str] | None:
        """None unless the source names some entries, or several features are joined."""
        picks = [pick for key in self.encoder.state_keys for pick in self.pairing[key]]
        given = list(map(self.features.entry_names, picks))
        names = []
        for pick, own in zip(picks, given, strict=True):
            entries = range(math.prod(self.features.shape(Pick(pick.feature))))[pick.entries or slice(None)]
            names += own or [f"{pick.feature}[{entry}]" for entry in entries]
        complete = len(names) == sum(self.encoder.widths[key] for key in self.encoder.state_keys)
        return names if complete and (any(given) or len(picks) > 1) else None

    @property
    def action_names(self) -> list[str] | None:
        names, space = list(self.recording.names.get(ACTION, ())), self.target.action_space
        return names if len(names) == (space.n if isinstance(space, spaces.Discrete) else space.shape[0]) else None

    def _own_action_space(self) -> spaces.Discrete | spaces.Box:
        first = self._numbers(self.recording.episodes[0].actions, "actions")
        if first[0].size > 1:
            return space_of_actions(first)
        every = [np.reshape(episode.actions, -1) for episode in self.recording.episodes]
        return space_of_actions(np.concatenate(every))

    def _episode(self, raw: Episode) -> Episode:
        actions = self._actions(self._numbers(raw.actions, "actions"))
        steps, observations = len(actions), self._observations(raw.observations)
        if len(observations) not in (steps, steps + 1):
            raise InputError(
                f"it has {len(observations)} observations for {steps} actions. It needs as many, or one more."
            )
        final = observations[steps:]
        used = {pick.feature for picks in self.pairing.values() for pick in picks}
        if not len(final) and used <= set(raw.final_observation or ()):
            final = self._observations(raw.final_observation)
        rewards = None if raw.rewards is None else self._numbers(raw.rewards, "rewards").astype(float).reshape(-1)
        if rewards is not None and len(rewards) != steps:
            raise InputError(f"it has {len(rewards)} rewards for {steps} actions.")
        changed = {"observations": observations[:steps], "actions": actions, "rewards": rewards}
        return raw._replace(**changed, final_observation=final[0] if len(final) else None)

    def _numbers(self, rows: Any, what: str) -> np.ndarray:
        values = np.asarray(rows[:] if getattr(rows, "shape", ()) else rows)
        if values.dtype.kind not in "biuf" or not values.ndim:
            raise InputError(f"its {what} are {values.dtype}, not an array of numbers.")
        if not len(values):
            raise InputError(f"it has no {what}. Remove the episode.")
        if values.dtype.kind == "f" and self.finite:
            _require(
                np.abs(values) <= np.finfo(np.float32).max, f"the {what} hold NaN or infinity. Repair or remove it."
            )
        return values

    def _actions(self, actions: np.ndarray) -> np.ndarray:
        space, rows = self.target.action_space, actions.reshape(len(actions), -1)
        if isinstance(space, spaces.Discrete) and rows.shape[1] == space.n > 1:
            one_hot = (rows.max(axis=1) == 1) & (np.count_nonzero(rows, axis=1) == 1)
            _require(
                one_hot, f"the action is not one-hot, and {self.env} takes {space}. Save the chosen action's number."
            )
            return rows.argmax(axis=1)
        if rows.shape[1] != math.prod(space.shape or ()):
            raise InputError(f"its actions have shape {actions.shape[1:]}, but {self.env} takes {space}. Check `env`.")
        if isinstance(space, spaces.Discrete):
            chosen = rows[:, 0].astype(np.int64) if self.finite else np.nan_to_num(rows[:, 0]).astype(np.int64)
            _require(
                (chosen == rows[:, 0]) & (chosen >= 0) & (chosen < space.n),
                f"the action is not one of {self.env}'s {space}. Check `env`.",
            )
            return chosen
        low, high = space.low.astype(float), space.high.astype(float)
        if self.settings.action_scale == "unit":
            if not space.is_bounded():
                raise InputError(f"action_scale: `unit` needs bounds, and {self.env} takes {space}. Remove it.")
            rows = low + (rows + 1.0) * (high - low) / 2
        slack = OVERSHOOT * (high - low) / 2
        _require(
            ~((rows < low - slack) | (rows > high + slack)),
            f"the action is far outside {self.env}'s {space}. Check `env`, or wrap it to take the file's units.",
        )
        return rows.clip(low, high).astype(np.float32)

    def _observations(self, features: Mapping[str, Any]) -> np.ndarray:
        lengths = {}
        for pick in (pick for picks in self.pairing.values() for pick in picks):
            if pick.feature not in features:
                raise InputError(
                    f"it has no {pick.feature!r}, which the first episode has. Leave that out of observation_keys."
                )
            lengths[pick.feature] = features[pick.feature].shape[0]
        if len(set(lengths.values())) > 1:
            raise InputError(f"its observations differ in length: {lengths}.")
        batch = self.encoder.encode({key: self._part(key, features) for key in self.pairing})
        if any(self.target.hidden_rows) and split(batch)[0] is not None:
            batch, (top, bottom) = batch.copy(), self.target.hidden_rows
            image: Any = split(batch)[0]
            image[..., :top, :] = image[..., image.shape[-2] - bottom :, :] = 0
        return batch

    def _part(self, key: Any, features: Mapping[str, Any]) -> np.ndarray:
        """One part of the observations, in its space's own layout."""
        space: Any = self.encoder.parts[key]
        picks = self.pairing[key]
        cameras = [
            as_camera(features[pick.feature]) if pick.feature in self.features.cameras else None for pick in picks
        ]
        if all(cameras) and len(space.shape) in (2, 3):
            values = self._pictures(cameras, space)
        else:
            arrays = [self._numbers(features[pick.feature], "observations") for pick in picks]
            flat = [
                array.reshape(len(array), -1)[:, pick.entries or slice(None)]
                for array, pick in zip(arrays, picks, strict=True)
            ]
            values = arrays[0] if len(picks) == 1 and picks[0].entries is None else np.hstack(flat)
        if isinstance(space, spaces.Discrete) and values is not None and values[0].size == space.n > 1:
            values = values.argmax(axis=1) + space.start
        # Only a flat vector may be folded: any other change of shape would scramble the entries.
        squeezed = [tuple(size for size in shape if size > 1) for shape in (np.shape(values)[1:], space.shape)]
        if (
            values is None
            or math.prod(squeezed[0]) != math.prod(squeezed[1])
            or (min(map(len, squeezed)) > 1 and squeezed[0] != squeezed[1])
        ):
            shapes = [
                features[pick.feature].shape[1:] if pick.entries is None else self.features.shape(pick)
                for pick in picks
            ]
            named = [
                f"{pick.feature} {shape}" if len(self.features.observed) > 1 else str(shape)
                for pick, shape in zip(picks, shapes, strict=True)
            ]
            raise InputError(
                f"its observations have shape {', '.join(named)}, but {self.env} gives {space.shape}"
                f"{'' if key is None else f' as {key!r}'}. Check `env` and observation_keys."
            )
        if isinstance(space, spaces.Discrete):
            _require(
                np.isin(values, space.start + np.arange(space.n)), f"the observation is not in {space}. Check `env`."
            )
        if is_image(space) and values.dtype != np.uint8:
            values = as_bytes(values)
        return values.reshape(-1, *space.shape)

    def _pictures(self, cameras: list[Any], space: Any) -> np.ndarray | None:
        height, width, channels = picture_shape(space)
        views = [is_same_view(camera.shape[1:], (height, width, camera.shape[3])) for camera in cameras]
        if sum(camera.shape[3] for camera in cameras) != channels or not (all(views) or self.target.env is None):
            return None
        frames = np.arange(cameras[0].shape[0])
        if not len(frames):
            raise InputError("it has no observations. Remove the episode.")
        if is_image(space):
            parts = [camera.read(frames, (height, width)) for camera in cameras]
        else:
            parts = [self._in_units_of(space, camera, frames) for camera in cameras]
        pictures = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=3)
        return pictures if space.shape[:2] == (height, width) else pictures.transpose(0, 3, 1, 2)

    def _in_units_of(self, space: Any, camera: Any, frames: np.ndarray) -> np.ndarray:
        """Pictures for a space that is not uint8 from 0 to 255."""
        size = picture_shape(space)[:2]
        exact = isinstance(camera, ArrayCamera) and camera.shape[1:3] == size
        pixels = channels_last(self._numbers(camera.rows, "observations")) if exact else camera.read(frames, size)
        unit = space.dtype.kind == "f" and space.low.min() == 0 and space.high.max() == 1
        return pixels / np.float32(255) if unit and (pixels.max() >= 2 or not exact) else pixels


def _require(fine: np.ndarray, complaint: str) -> None:
    if not fine.all():
        raise InputError(f"at step {np.argwhere(~fine)[0, 0]} {complaint}")


def conform(recording: Recording, simulator: Any, task: Any, action_scale: Any) -> Iterator[Episode]:
    """Until the workflow calls build_dataset."""
    settings = DataSettings(action_scale=action_scale, observation_keys=task.observation_keys)
    target = Target(simulator.encoder, simulator.action_space, task.id, hidden_rows=task.indicator_rows)
    return iter(Conformed(recording, "demos", settings, target))
