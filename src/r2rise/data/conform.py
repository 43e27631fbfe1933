"""Checking imported episodes against the environment, and bringing them to the learners' layout."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from r2rise.data.cameras import channels_first
from r2rise.data.formats import Recording
from r2rise.data.observations import Encoder
from r2rise.data.store import Episode
from r2rise.environments import Task
from r2rise.environments.atari import hide_indicators
from r2rise.environments.simulator import ActionSpace, Simulator
from r2rise.errors import InputError

# A Gaussian policy's unclipped actions can pass the bounds by this many radii; more means other units.
OVERSHOOT = 5


def conform(dataset: Recording, simulator: Simulator, task: Task, action_scale: str | None) -> Iterator[Episode]:
    space, largest, with_rewards = simulator.action_space, 0.0, set()
    for number, raw in enumerate(dataset.episodes):
        try:
            episode = _episode(raw, simulator, task, action_scale)
            with_rewards.add(raw.rewards is not None)
            if len(with_rewards) > 1:
                raise InputError("only some episodes have rewards. Give all of them rewards, or none.")
        except InputError as error:
            raise InputError(f"demos: {dataset.path}, episode {number}: {error}") from None
        largest = max(largest, float(np.abs(raw.actions).max()))
        yield episode
    if action_scale is None and isinstance(space, spaces.Box) and space.is_bounded() and largest <= 1:
        reach = np.abs([space.low, space.high]).max()
        if 1e6 > reach > 10 or (reach > 1.5 and largest > 0.99):
            raise InputError(
                f"demos: every action in {dataset.path} lies in [-1, 1], but {task.id} takes {space}. Set action_scale "
                "to `unit` if they were scaled to [-1, 1], or to `environment` if they are in its own units."
            )


def _episode(raw: Episode, simulator: Simulator, task: Task, action_scale: str | None) -> Episode:
    actions = _actions(_numbers(raw.actions, "actions"), simulator.action_space, task, action_scale)
    steps = len(actions)
    observations = _observations(raw.observations, simulator.encoder, task)
    if len(observations) not in (steps, steps + 1):
        raise InputError(f"it has {len(observations)} observations for {steps} actions. It needs as many, or one more.")
    final = observations[steps:]
    if raw.final_observation is not None:
        final = _observations(raw.final_observation, simulator.encoder, task)
    rewards = None if raw.rewards is None else _numbers(raw.rewards, "rewards").astype(float).reshape(-1)
    if rewards is not None and len(rewards) != steps:
        raise InputError(f"it has {len(rewards)} rewards for {steps} actions.")
    return Episode(
        observations[:steps], actions, rewards, final[0] if len(final) else None, raw.terminated, raw.planted
    )


def _numbers(values: Any, what: str) -> np.ndarray:
    values = np.asarray(values)
    if values.dtype.kind not in "biuf" or not values.ndim:
        raise InputError(f"its {what} are {values.dtype}, not an array of numbers.")
    if not len(values):
        raise InputError(f"it has no {what}. Remove the episode.")
    if values.dtype.kind == "f":
        _require(np.abs(values) <= np.finfo(np.float32).max, f"the {what} hold NaN or infinity. Repair or remove it.")
    return values


def _require(fine: np.ndarray, complaint: str) -> None:
    if not fine.all():
        raise InputError(f"at step {np.argwhere(~fine)[0, 0]} {complaint}")


def _actions(actions: np.ndarray, space: ActionSpace, task: Task, scale: str | None) -> np.ndarray:
    shape = space.shape or ()
    if np.prod(actions.shape[1:]) != np.prod(shape):
        raise InputError(f"its actions have shape {actions.shape[1:]}, but {task.id} takes {space}. Check `env`.")
    actions = actions.reshape(-1, *shape)
    if isinstance(space, spaces.Discrete):
        _require(np.isin(actions, range(space.n)), f"the action is not one of {task.id}'s {space}. Check `env`.")
        return actions.astype(np.int64)
    low, high = space.low.astype(float), space.high.astype(float)
    if scale == "unit":
        if not space.is_bounded():
            raise InputError(f"action_scale: `unit` needs bounds, and {task.id} takes {space}. Remove it.")
        actions = low + (actions + 1.0) * (high - low) / 2
    slack = OVERSHOOT * (high - low) / 2
    _require(
        (actions >= low - slack) & (actions <= high + slack),
        f"the action is far outside {task.id}'s {space}. Check `env`, or add a wrapper that takes the file's units.",
    )
    return actions.clip(low, high).astype(np.float32)


def _observations(raw: Any, encoder: Encoder, task: Task) -> np.ndarray:
    if hasattr(raw, "shape"):
        parts: dict[Any, Any] = {None: raw}
    elif None in encoder.parts:
        parts = {key: _part(raw, key) for key in task.observation_keys or _only_fitting_key(raw, encoder, task)}
    else:
        parts = {key: _part(raw, key) for key in encoder.parts}
    parts = {key: _numbers(values, "observations") for key, values in parts.items()}
    if len({len(values) for values in parts.values()}) > 1:
        raise InputError(f"its observations differ in length: { {key: len(values) for key, values in parts.items()} }.")

    wanted = encoder.space.shape
    if encoder.images and all(values.ndim in (3, 4) for values in parts.values()):
        images = [channels_first(_pixels(values)) for values in parts.values()]
        if (
            len({image.shape[2:] for image in images}) == 1
            and (stack := np.concatenate(images, axis=1)).shape[1:] == wanted
        ):
            return hide_indicators(stack, task.indicator_rows)
    elif not encoder.images:
        if parts.keys() == encoder.parts.keys() and all(
            _fits(parts[key], space) for key, space in encoder.parts.items()
        ):
            return encoder.encode(parts)
        vectors = np.hstack([values.reshape(len(values), -1) for values in parts.values()])
        if vectors.shape[1:] == wanted:
            return vectors.astype(np.float32)
    shapes = ", ".join(f"{'' if key is None else f'{key} '}{values.shape[1:]}" for key, values in parts.items())
    raise InputError(
        f"its observations have shape {shapes}, but {task.id} gives {wanted}. Check `env` and observation_keys."
    )


def _fits(values: np.ndarray, space: Any) -> bool:
    if np.prod(values.shape[1:]) != np.prod(space.shape):
        return False
    if isinstance(space, spaces.Discrete):
        _require(np.isin(values, space.start + np.arange(space.n)), f"the observation is not in {space}. Check `env`.")
    return True


def _pixels(values: np.ndarray) -> np.ndarray:
    if values.dtype != np.uint8:
        whole = (values >= 0) & (values <= 255) & (values == values.round())
        _require(whole, "the image is not made of whole numbers from 0 to 255. Save it as uint8.")
    return values.astype(np.uint8, copy=False)


def _part(observations: Any, key: Any) -> Any:
    if key not in observations:
        raise InputError(f"observation_keys: it has no {key!r}. Pick from {list(observations)}.")
    return observations[key]


def _only_fitting_key(observations: Any, encoder: Encoder, task: Task) -> list[str]:
    shapes = {key: getattr(observations[key], "shape", ())[1:] for key in observations}
    fitting = [key for key, shape in shapes.items() if np.prod(shape) == np.prod(encoder.space.shape)]
    if len(fitting) == 1 or len(shapes) == 1:
        return fitting or list(shapes)
    raise InputError(
        f"it has several kinds of observation, {shapes}. List in observation_keys, in order, the ones that make up "
        f"{task.id}'s {encoder.space.shape}."
    )
