"""The parts of behavioural cloning that networks for vectors and for images share: training rows, and policies."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from r2rise import usercode
from r2rise.data.batches import split
from r2rise.data.dataset import Dataset
from r2rise.data.windows import Windows
from r2rise.errors import InputError
from r2rise.learners import heads, training
from r2rise.learners.actions import Horizon, action_units, width_of
from r2rise.learners.policies import Policies, Recorded
from r2rise.learners.problem import Problem

# A training set's statistics come from evenly spaced frames that hold at most about this many numbers.
STATISTICS_NUMBERS = 2**24
# A study's own features may overflow on a state this large, through no fault of theirs.
WILD_STATE = 1e6


class Cloning:
    """What a network is asked: from which inputs, which outputs."""

    def __init__(self, problem: Problem, settings: dict[str, Any]) -> None:
        self.dataset, self.action_space = problem.dataset, problem.action_space
        self.discrete = isinstance(self.action_space, spaces.Discrete)
        chunk, origins = settings["chunk"], tuple(map(self._state_entry, settings.get("relative_to", ())))
        self.horizon = Horizon(settings["history"], chunk, settings.get("execute", -(-chunk // 2)), origins)
        kind = heads.CrossEntropy if self.discrete else heads.HEADS[settings["loss"]]
        self.head = kind(chunk, width_of(self.action_space))
        self.rates = training.learning_rates(*(settings[key] for key in ("lr", "schedule", "steps", "warmup")))
        self.features_path = settings.get("features")
        self.own_features = usercode.load(self.features_path) if self.features_path else None
        # Numbers that the state gives a network.
        self.inputs = self.recorded_features(np.zeros((1, self.horizon.history), int)).shape[1]
        # The columns of a training row.
        self.columns = [self.inputs + self.head.extra_inputs, self.head.outputs, chunk]

    def features(self, states: np.ndarray) -> np.ndarray:
        """From (N, history, state) to (N, inputs)."""
        if self.own_features is None:
            return states.reshape(len(states), -1)
        features = np.asarray(self.own_features(states.copy()), np.float32)
        if features.ndim != 2 or len(features) != len(states):
            raise InputError(
                f"bc.features: {self.features_path} gave shape {features.shape} for windows of shape {states.shape}. "
                "Return a row of features for each window."
            )
        if not np.isfinite(features).all() and np.abs(states).max() < WILD_STATE:
            row = np.isfinite(features).all(axis=1).argmin()
            raise InputError(f"bc.features: {self.features_path} gave NaN or infinity for {states[row].tolist()}.")
        return features

    def recorded_features(self, windows: np.ndarray) -> np.ndarray:
        """For (N, history) frames."""
        state = self.dataset.state
        return np.zeros((len(windows), 0), np.float32) if state is None else self.features(state.take(windows, axis=0))

    def _state_entry(self, entry: int | str | None) -> int | None:
        assert self.dataset.state is not None
        names, size = self.dataset.state_names or [], self.dataset.state.shape[1]
        if entry in names:
            return names.index(str(entry))
        if entry is None or (str(entry).isdecimal() and int(entry) < size):
            return None if entry is None else int(entry)
        raise InputError(f"bc.relative_to: the state has no entry {entry!r}. Use {names or f'0 to {size - 1}'}.")


class Scales(NamedTuple):
    """Of the inputs and of the actions, as (networks, entries, 1)."""

    mean: Any
    std: Any
    centre: Any
    radius: Any


class TrainingSet:
    """Training rows from the kept frames alone, and scaled by them alone, so that no dropped frame leaves a trace."""

    def __init__(self, cloning: Cloning, frames: np.ndarray, like: "TrainingSet | None" = None) -> None:
        self.cloning, self.frames = cloning, frames
        self.windows = Windows(cloning.dataset.episode_ends, frames)
        self.scales: Scales = like.scales if like else self._scales()

    def rows(self, frames: np.ndarray) -> np.ndarray:
        """For each frame: its inputs, room for the head's own, its chunk of targets, and which steps count."""
        features, actions, valid = self._unscaled(frames)
        mean, std, centre, radius = self.scales
        room = np.zeros((len(frames), self.cloning.head.extra_inputs), np.float32)
        targets = ((actions - centre) / radius).reshape(len(frames), -1)
        return np.concatenate([(features - mean) / std, room, targets, valid], axis=1, dtype=np.float32)

    def pose(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        first, (inputs, outputs, _) = self.cloning.inputs, self.cloning.columns
        self.cloning.head.pose(rows[..., first:inputs], rows[..., inputs : inputs + outputs], rng)
        return rows

    def _unscaled(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        cloning, horizon, dataset = self.cloning, self.cloning.horizon, self.cloning.dataset
        ahead, valid = self.windows.ahead(frames, horizon.chunk)
        actions = dataset.actions.take(ahead, axis=0)
        if cloning.discrete:
            actions = np.eye(cloning.head.width, dtype=np.float32).take(actions, axis=0)
        elif horizon.relative_to and dataset.state is not None:
            actions = actions - horizon.origin(dataset.state[frames])
        return cloning.recorded_features(self.windows.history(frames, horizon.history)), actions, valid

    def _scales(self) -> Scales:
        cloning = self.cloning
        features, actions, valid = self._unscaled(
            self.frames[:: len(self.frames) * sum(cloning.columns) // STATISTICS_NUMBERS + 1]
        )
        if isinstance(cloning.action_space, spaces.Discrete):
            units = np.zeros(cloning.head.width, np.float32), np.ones(cloning.head.width, np.float32)
        else:
            # A flow starts from noise of size 1, which would drown actions that fill little of their bounds.
            unbounded = cloning.horizon.relative | isinstance(cloning.head, heads.FlowMatching)
            units = action_units(cloning.action_space, actions[valid], unbounded)
        return Scales(*training.moments(features), *units)


def stack_scales(sets: Iterable[TrainingSet], device: torch.device) -> Scales:
    columns = zip(*(each.scales for each in sets), strict=True)
    return Scales(*(torch.from_numpy(np.stack(column)[..., None]).to(device) for column in columns))


@dataclasses.dataclass
class ClonedPolicies(Policies):
    """A subclass gives `network`, and puts what it makes of any images into `context`."""

    cloning: Cloning
    scales: Scales

    def __post_init__(self) -> None:
        self.horizon = self.cloning.horizon

    def __len__(self) -> int:
        return len(self.scales.mean)

    def network(self, inputs: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def context(self, images: np.ndarray | None, features: torch.Tensor) -> torch.Tensor:
        return features

    @torch.inference_mode()
    def chunks(self, windows: np.ndarray, keys: np.ndarray) -> np.ndarray:
        context, origin = self._read(windows)
        return self._as_actions(self.cloning.head.sample(self.network, context, keys), origin)

    @torch.inference_mode()
    def reconstructions(self, dataset: Dataset, recorded: Recorded) -> Iterable[np.ndarray]:
        head = self.cloning.head
        if not isinstance(head, heads.FlowMatching):
            return super().reconstructions(dataset, recorded)
        context, origin = self._read(self.recorded_windows(dataset, recorded.frames))
        chunk = (self._tensor(recorded.actions[None]) - origin - self.scales.centre[:, None]) / self.scales.radius[
            :, None
        ]
        denoised = head.denoised(self.network, context, chunk, recorded.frames[None])
        return [self._as_actions(each, origin) for each in denoised]

    def _read(self, windows: np.ndarray) -> tuple[torch.Tensor, torch.Tensor | float]:
        """The network's context, and what its chunks are measured from."""
        images, states = split(windows)
        features = np.zeros((*windows.shape[:2], 0), np.float32)
        origin: torch.Tensor | float = 0.0
        if states is not None:
            features = self.cloning.features(states.reshape(-1, *states.shape[2:])).reshape(*states.shape[:2], -1)
            origin = self._tensor(self.horizon.origin(states[:, :, -1])) if self.horizon.relative_to else 0.0
        return self.context(images, (self._tensor(features) - self.scales.mean) / self.scales.std), origin

    def _tensor(self, rows: np.ndarray) -> torch.Tensor:
        """From (networks, N, ...) to (networks, ..., N)."""
        return torch.from_numpy(np.array(np.moveaxis(rows, 1, -1), np.float32, order="C")).to(self.scales.mean.device)

    def _as_actions(self, chunk: torch.Tensor, origin: torch.Tensor | float) -> np.ndarray:
        if not self.cloning.discrete:
            chunk = torch.addcmul(self.scales.centre[:, None] + origin, chunk, self.scales.radius[:, None])
        return chunk.cpu().numpy().transpose(0, 3, 1, 2)
