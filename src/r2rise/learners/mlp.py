"""Behavioural cloning on vectors: many small networks trained at once, as batched matrix products."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from r2rise.learners import hardware, training
from r2rise.learners.interface import Lesson, Problem

# Batches are gathered about this many numbers at a time.
GATHER = 2**19
Layers = list[tuple[torch.Tensor, torch.Tensor]]


class Activation(NamedTuple):
    in_place: Callable[[torch.Tensor], torch.Tensor]
    # From the gradient of the output, and the output, to the gradient of the input.
    backward: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


RELU = Activation(torch.relu_, lambda delta, output: torch.ops.aten.threshold_backward.default(delta, output, 0))
# Through the sigmoid, which torch computes several times faster on AMD processors.
TANH = Activation(lambda value: value.mul_(2).sigmoid_().mul_(2).sub_(1), torch.ops.aten.tanh_backward.default)


def activations(layers: Layers, inputs: torch.Tensor, activation: Activation = RELU) -> list[torch.Tensor]:
    """Every layer's values as (networks, features, batch), which keeps a narrow output layer vectorised."""
    values = [inputs]
    for weight, bias in layers:
        value = torch.bmm(weight, values[-1]).add_(bias)
        values.append(activation.in_place(value) if len(values) < len(layers) else value)
    return values


def backpropagate(
    layers: Layers, values: list[torch.Tensor], delta: torch.Tensor, gradients: Layers, activation: Activation = RELU
) -> None:
    """Written out because autograd's bookkeeping costs as much as these small products do."""
    for depth in reversed(range(len(layers))):
        torch.bmm(delta, values[depth].mT, out=gradients[depth][0])
        torch.sum(delta, 2, keepdim=True, out=gradients[depth][1])
        if depth:
            delta = activation.backward(torch.bmm(layers[depth][0].mT, delta), values[depth])


@dataclasses.dataclass
class StackedPolicies:
    problem: Problem
    layers: Layers
    mean: torch.Tensor
    std: torch.Tensor
    curves: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, members: slice) -> "StackedPolicies":
        layers = [(weight[members], bias[members]) for weight, bias in self.layers]
        return StackedPolicies(self.problem, layers, self.mean[members], self.std[members])

    def standardise(self, observations: torch.Tensor) -> torch.Tensor:
        return (observations.mT.contiguous() - self.mean) / self.std

    def outputs(self, observations: np.ndarray, wanted: np.ndarray | None = None) -> np.ndarray:
        inputs = self.standardise(torch.from_numpy(observations).to(self.mean.device))
        return training.as_policy_outputs(activations(self.layers, inputs)[-1], self.problem, axis=1)


@dataclasses.dataclass
class StackedBC:
    """ReLU networks on standardised observations, trained by Adam on batches drawn with replacement."""

    problem: Problem
    hidden: list[int]
    steps: int
    batch_size: int
    lr: float
    schedule: str

    def __post_init__(self) -> None:
        self.device = hardware.device()
        self.observations = self.problem.frames.observations(slice(None))
        self.table = torch.from_numpy(np.hstack([self.observations, training.targets(self.problem)])).to(self.device)
        self.sizes = [self.observations.shape[1], *self.hidden, self.problem.width]

    @torch.inference_mode()
    def fit(self, lessons: Sequence[Lesson]) -> StackedPolicies:
        parameters, layers = self._allocate(len(lessons))
        gradient, gradients = self._allocate(len(lessons))
        for member, lesson in enumerate(lessons):
            rng = np.random.default_rng(lesson.init_seed)
            for weight, _ in layers:
                weight[member] = torch.from_numpy(rng.uniform(-1, 1, weight.shape[1:]) / weight.shape[2] ** 0.5)
        mean, std = self._statistics(lessons)
        policies = StackedPolicies(self.problem, layers, mean, std)

        optimiser = training.Adam([parameters], self.lr, self.schedule, self.steps)
        for inputs, wanted in self._batches(lessons, policies):
            values = activations(layers, inputs)
            delta = training.loss_gradient(values[-1], wanted, discrete=self.problem.discrete, axis=1)
            backpropagate(layers, values, delta.div_(self.batch_size), gradients)
            optimiser.step([gradient])
        return policies

    def _allocate(self, count: int) -> tuple[torch.Tensor, Layers]:
        """One flat tensor, so that Adam is one call, and the layers as views of it."""
        shapes = [(count, outputs, width) for inputs, outputs in pairwise(self.sizes) for width in (inputs, 1)]
        sizes = [int(np.prod(shape)) for shape in shapes]
        # Adam rounds a ragged end differently, which would make a network depend on its place in the stack.
        flat = torch.zeros(sum(sizes) + -sum(sizes) % 64, device=self.device)
        views = [part.view(shape) for part, shape in zip(flat[: sum(sizes)].split(sizes), shapes, strict=True)]
        return flat, list(zip(views[::2], views[1::2], strict=True))

    def _statistics(self, lessons: Sequence[Lesson]) -> tuple[torch.Tensor, ...]:
        """From each lesson's own frames, so that nothing of a dropped frame reaches its network."""
        pairs = np.array([training.moments(self.observations[lesson.frames]) for lesson in lessons])
        return torch.from_numpy(pairs[..., None]).to(self.device).unbind(1)

    def _batches(
        self, lessons: Sequence[Lesson], policies: StackedPolicies
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        streams = [np.random.default_rng(lesson.batch_seed) for lesson in lessons]
        run = max(1, GATHER // (25 * self.batch_size * self.table.shape[1]))
        for first in range(0, self.steps, run):
            shape = (min(run, self.steps - first), self.batch_size)
            picks = [
                one.frames[rng.integers(len(one.frames), size=shape)] for one, rng in zip(lessons, streams, strict=True)
            ]
            rows = torch.nn.functional.embedding(torch.from_numpy(np.stack(picks, 1)).to(self.device), self.table)
            inputs, wanted = rows.split([self.sizes[0], self.sizes[-1]], dim=-1)
            yield from zip(policies.standardise(inputs), wanted.mT.contiguous(), strict=True)
