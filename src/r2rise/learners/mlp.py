"""Behavioural cloning on vectors: many small networks trained at once, as batched matrix products."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from r2rise.learners import hardware, training
from r2rise.learners.cloning import ClonedPolicies, Cloning, Scales, TrainingSet, stack_scales
from r2rise.learners.problem import Lesson, Problem

# A network's batches are gathered about this many numbers at a time.
GATHER = 2**15
# A training set of up to this many numbers is prepared once; a larger one, as its rows are drawn.
TABLE_NUMBERS = 2**21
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
        values[-1] = values[-1].to(weight.dtype)
        value = torch.bmm(weight, values[-1]).add_(bias)
        values.append(activation.in_place(value) if len(values) < len(layers) else value.float())
    return values


def backpropagate(
    layers: Layers, values: list[torch.Tensor], delta: torch.Tensor, gradients: Layers, activation: Activation = RELU
) -> None:
    """Written out because autograd's bookkeeping costs as much as these small products do."""
    for depth in reversed(range(len(layers))):
        delta = delta.to(values[depth].dtype)
        torch.bmm(delta, values[depth].mT, out=gradients[depth][0])
        torch.sum(delta, 2, keepdim=True, out=gradients[depth][1])
        if depth:
            delta = activation.backward(torch.bmm(layers[depth][0].mT, delta), values[depth])


@dataclasses.dataclass
class StackedPolicies(ClonedPolicies):
    layers: Layers

    def __getitem__(self, members: slice) -> Self:
        layers = [(weight[members], bias[members]) for weight, bias in self.layers]
        return dataclasses.replace(self, scales=Scales(*(part[members] for part in self.scales)), layers=layers)

    def network(self, inputs: torch.Tensor) -> torch.Tensor:
        return activations(self.layers, inputs)[-1]


class StackedBC:
    """ReLU networks on standardised inputs, trained by Adam on batches drawn with replacement."""

    def __init__(self, problem: Problem, settings: dict[str, Any]) -> None:
        self.cloning, self.device = Cloning(problem, settings), hardware.device()
        self.dtype = hardware.fast_dtype(self.device)
        self.steps, self.batch_size = settings["steps"], settings["batch_size"]
        self.sizes = [self.cloning.columns[0], *settings["hidden"], self.cloning.columns[1]]

    @torch.inference_mode()
    def fit(self, lessons: Sequence[Lesson]) -> StackedPolicies:
        sets = [TrainingSet(self.cloning, lesson.frames) for lesson in lessons]
        parameters, layers = self._allocate(len(lessons))
        for member, lesson in enumerate(lessons):
            rng = np.random.default_rng(lesson.init_seed)
            for weight, _ in layers:
                weight[member] = torch.from_numpy(rng.uniform(-1, 1, weight.shape[1:]) / weight.shape[2] ** 0.5)
        self._train(parameters, layers, self._batches(lessons, sets))
        return StackedPolicies(self.cloning, stack_scales(sets, self.device), layers)

    def _train(self, parameters: torch.Tensor, layers: Layers, batches: Iterator[tuple[torch.Tensor, ...]]) -> None:
        count = len(layers[0][0])
        gradient, gradients = self._allocate(count)
        # Adam updates float32 weights. All layers but the first, which must tell close inputs apart, run on a copy
        # at the hardware's fast precision.
        later = slice(sum(part.numel() for part in layers[0]), None)
        fast_parameters, fast_gradient = parameters, gradient
        if self.dtype != torch.float32:
            fast_parameters, fast_layers = self._allocate(count, self.dtype)
            fast_gradient, fast_gradients = self._allocate(count, self.dtype)
            layers, gradients = layers[:1] + fast_layers[1:], gradients[:1] + fast_gradients[1:]
        optimiser = training.Adam([parameters], self.cloning.rates)
        for inputs, targets, valid in batches:
            fast_parameters[later].copy_(parameters[later])
            values = activations(layers, inputs)
            delta = self.cloning.head.gradient(values[-1], targets, valid)
            backpropagate(layers, values, delta.div_(self.batch_size), gradients)
            gradient[later].copy_(fast_gradient[later])
            optimiser.step([gradient])

    def _allocate(self, count: int, dtype: torch.dtype = torch.float32) -> tuple[torch.Tensor, Layers]:
        """One flat tensor, so that Adam is one call, and the layers as views of it."""
        shapes = [(count, outputs, width) for inputs, outputs in pairwise(self.sizes) for width in (inputs, 1)]
        sizes = [int(np.prod(shape)) for shape in shapes]
        # Adam rounds a ragged end differently, which would make a network depend on its place in the stack.
        flat = torch.zeros(sum(sizes) + -sum(sizes) % 64, dtype=dtype, device=self.device)
        views = [part.view(shape) for part, shape in zip(flat[: sum(sizes)].split(sizes), shapes, strict=True)]
        return flat, list(zip(views[::2], views[1::2], strict=True))

    def _batches(self, lessons: Sequence[Lesson], sets: Sequence[TrainingSet]) -> Iterator[tuple[torch.Tensor, ...]]:
        """Each update's inputs, targets and valid steps."""
        draws = [self._draws(each, lesson.batch_seed) for lesson, each in zip(lessons, sets, strict=True)]
        for parts in zip(*draws, strict=True):
            rows = torch.stack([torch.from_numpy(part).mT for part in parts], dim=1).to(self.device)
            yield from zip(*rows.split(self.cloning.columns, dim=2), strict=True)

    def _draws(self, examples: TrainingSet, seed: int) -> Iterator[np.ndarray]:
        """One network's (updates, batch, columns) rows, some updates at a time."""
        rng, frames, width = np.random.default_rng(seed), examples.frames, sum(self.cloning.columns)
        table = examples.rows(frames) if len(frames) * width <= TABLE_NUMBERS else None
        run = max(1, GATHER // (self.batch_size * width))
        for first in range(0, self.steps, run):
            picks = rng.integers(len(frames), size=min(run, self.steps - first) * self.batch_size)
            rows = examples.rows(frames[picks]) if table is None else table.take(picks, axis=0)
            yield examples.pose(rows, rng).reshape(-1, self.batch_size, width)
