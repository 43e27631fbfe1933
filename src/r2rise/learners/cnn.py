"""Behavioural cloning on images, with or without a state."""

import copy
import dataclasses
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import nn

from r2rise.learners import hardware, networks, training
from r2rise.learners.cloning import ClonedPolicies, Cloning, TrainingSet, stack_scales
from r2rise.learners.problem import Lesson, Problem

CHUNK = 256
# Early stopping looks at the held-out loss this many times, and stops after this many looks without a new best.
CHECKS, PATIENCE = 30, 4


def halve(planes: np.ndarray) -> np.ndarray:
    """Means of 2 x 2 pixels."""
    height, width = (size - size % 2 for size in planes.shape[-2:])
    rows = np.add(planes[..., 0:height:2, :width], planes[..., 1:height:2, :width], dtype=np.uint16)
    return ((rows[..., ::2] + rows[..., 1::2]) >> 2).astype(np.uint8)


class ImageNetwork(nn.Module):
    """A convolutional torso, whose features join the other inputs in a ReLU network."""

    def __init__(self, shape: tuple[int, ...], sizes: list[int], *, compact: bool) -> None:
        super().__init__()
        self.compact = compact
        self.torso, features = (networks.compact_cnn if compact else networks.nature_cnn)(shape)
        linear = [nn.Linear(*pair) for pair in pairwise([features + sizes[0], *sizes[1:]])]
        self.head = nn.Sequential(*[part for layer in linear for part in (layer, nn.ReLU())][:-1])
        # The scales of stable-baselines3's orthogonal start, which learn faster than torch's default.
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.normal_(
                    layer.weight, std=(0.01 if layer is linear[-1] else 2**0.5) / layer.weight[0].numel() ** 0.5
                )
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]

    def context(self, images: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
        """From (N, channels, height, width) pixels and (1, inputs, N) numbers to (1, features + inputs, N)."""
        weight = next(self.parameters())
        # A small network is slow to find the motion in a stack of frames for itself.
        features = self.torso(networks.as_input(images.to(weight.device), weight.dtype, motion=self.compact)).T[None]
        return torch.cat([features, others], dim=1) if others.numel() else features

    def forward(self, context: torch.Tensor) -> torch.Tensor:
        return self.head(context[0].T.to(next(self.parameters()).dtype)).T[None].float()


@dataclasses.dataclass
class ImagePolicy(ClonedPolicies):
    module: ImageNetwork

    def network(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.module(inputs)

    def context(self, images: np.ndarray | None, features: torch.Tensor) -> torch.Tensor:
        assert images is not None
        planes = _by_channel(halve(images[0]) if self.module.compact else images[0])
        return self.module.context(torch.from_numpy(np.ascontiguousarray(planes)), features)


def _by_channel(windows: np.ndarray) -> np.ndarray:
    """From (N, history, channels, ...) to (N, channels x history, ...), with each channel's past beside it."""
    return windows.swapaxes(1, 2).reshape(len(windows), -1, *windows.shape[3:])


class ConvolutionalBC:
    def __init__(self, problem: Problem, settings: dict[str, Any]) -> None:
        self.cloning, self.settings, self.device = Cloning(problem, settings), settings, hardware.device()
        self.dataset, self.compact = problem.dataset, settings["network"] == "compact"
        assert self.dataset.planes is not None and self.dataset.plane_of is not None
        planes, self.plane_of = self.dataset.planes, self.dataset.plane_of
        if self.compact:
            planes = np.concatenate([halve(planes[i : i + CHUNK]) for i in range(0, len(planes), CHUNK)])
        self.planes = hardware.resident(planes)

    def fit(self, lessons: Sequence[Lesson]) -> ImagePolicy:
        (lesson,), (inputs, outputs, _) = lessons, self.cloning.columns
        torch.manual_seed(lesson.init_seed)
        shape = (self.plane_of.shape[1] * self.cloning.horizon.history, *self.planes.shape[1:])
        master = ImageNetwork(
            shape, [inputs, *(self.settings["hidden"] if inputs else []), outputs], compact=self.compact
        )
        master.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        # Adam updates float32 weights; the passes run on a copy at the hardware's fast precision.
        network = copy.deepcopy(master).to(hardware.fast_dtype(self.device))
        rng = np.random.default_rng(lesson.batch_seed)
        frames, spare = training.hold_out(lesson.frames, self.dataset.episode_ends, self.settings["early_stop"], rng)
        examples = TrainingSet(self.cloning, frames)
        held_out = TrainingSet(self.cloning, spare, like=examples) if len(spare) else None
        self._train(network, [p.detach() for p in master.parameters()], examples, held_out, rng)
        return ImagePolicy(self.cloning, stack_scales([examples], self.device), network)

    def _train(
        self,
        network: ImageNetwork,
        weights: list[torch.Tensor],
        examples: TrainingSet,
        held_out: TrainingSet | None,
        rng: np.random.Generator,
    ) -> None:
        steps, batch_size = self.settings["steps"], self.settings["batch_size"]
        optimiser = training.Adam(weights, self.cloning.rates)
        parameters, gradients = list(network.parameters()), [torch.empty_like(weight) for weight in weights]
        best, lowest, waited = None, np.inf, 0
        for step, batch in enumerate(rng.choice(examples.frames, (steps, batch_size)), 1):
            outputs, targets, valid = self._forward(network, examples, batch, rng)
            delta = self.cloning.head.gradient(outputs.detach(), targets, valid)
            torch._foreach_copy_(gradients, torch.autograd.grad(outputs, parameters, delta / batch_size))
            optimiser.step(gradients)
            torch._foreach_copy_([p.detach() for p in parameters], weights)
            if held_out and step % max(1, steps // CHECKS) == 0:
                loss, waited = self._loss(network, held_out), waited + 1
                if loss < lowest:
                    best, lowest, waited = copy.deepcopy(network.state_dict()), loss, 0
                if waited == PATIENCE:
                    break
        if best:
            network.load_state_dict(best)

    @torch.no_grad()
    def _loss(self, network: ImageNetwork, examples: TrainingSet) -> float:
        rng, frames = np.random.default_rng(0), examples.frames
        batches = (self._forward(network, examples, frames[i : i + CHUNK], rng) for i in range(0, len(frames), CHUNK))
        return sum(self.cloning.head.loss(*batch).item() for batch in batches)

    def _forward(
        self, network: ImageNetwork, examples: TrainingSet, frames: np.ndarray, rng: np.random.Generator
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Outputs, targets and valid steps."""
        rows = torch.from_numpy(examples.pose(examples.rows(frames), rng)).to(self.device)
        others, targets, valid = rows.T[None].split(self.cloning.columns, dim=1)
        planes = _by_channel(self.plane_of[examples.windows.history(frames, self.cloning.horizon.history)])
        images = self.planes.index_select(0, torch.from_numpy(planes.ravel()).to(self.planes.device))
        return network(network.context(images.unflatten(0, planes.shape), others)), targets, valid
