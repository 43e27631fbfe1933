"""Behavioural cloning on images."""

import copy
import dataclasses
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from r2rise.learners import hardware, networks, training
from r2rise.learners.interface import Lesson, OnePolicy, Problem

CHUNK = 256


def halve(planes: np.ndarray) -> np.ndarray:
    """Means of 2 x 2 pixels."""
    height, width = (size - size % 2 for size in planes.shape[-2:])
    rows = np.add(planes[..., 0:height:2, :width], planes[..., 1:height:2, :width], dtype=np.uint16)
    return ((rows[..., ::2] + rows[..., 1::2]) >> 2).astype(np.uint8)


@dataclasses.dataclass
class ConvolutionalBC:
    problem: Problem
    network: str
    steps: int
    batch_size: int
    lr: float
    schedule: str
    early_stop: float = 0.0

    def __post_init__(self) -> None:
        frames, self.device = self.problem.frames, hardware.device()
        self.compact = self.network == "compact"
        self.dtype = hardware.fast_dtype(self.device)
        planes = frames.planes
        if self.compact:
            planes = np.concatenate([halve(planes[i : i + CHUNK]) for i in range(0, len(planes), CHUNK)])
        self.planes = hardware.resident(planes)
        self.plane_of = torch.from_numpy(frames.plane_of).to(self.planes.device)
        self.targets = torch.from_numpy(training.targets(self.problem)).to(self.device)

    def fit(self, lessons: Sequence[Lesson]) -> OnePolicy:
        (lesson,) = lessons
        torch.manual_seed(lesson.init_seed)
        shape = (self.plane_of.shape[1], *self.planes.shape[1:])
        torso, features = (networks.compact_cnn if self.compact else networks.nature_cnn)(shape)
        master = nn.Sequential(torso, nn.Linear(features, self.problem.width))
        # The scales of stable-baselines3's orthogonal start, which learn faster than torch's default.
        for layer in master.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.normal_(
                    layer.weight, std=(0.01 if layer is master[-1] else 2**0.5) / layer.weight[0].numel() ** 0.5
                )
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
        master.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        # Adam updates float32 weights; the passes run on a copy at the hardware's fast precision.
        network = copy.deepcopy(master).to(self.dtype)
        self._train(network, [p.detach() for p in master.parameters()], lesson)

        @torch.inference_mode()
        def outputs(observations: np.ndarray) -> np.ndarray:
            images = torch.from_numpy(halve(observations) if self.compact else observations)
            return training.as_policy_outputs(network(self._inputs(images)).float(), self.problem)

        return OnePolicy(outputs)

    def _train(self, network: nn.Module, weights: list[torch.Tensor], lesson: Lesson) -> None:
        rng = np.random.default_rng(lesson.batch_seed)
        frames, held_out = training.hold_out(lesson.frames, self.early_stop, rng)
        picks = torch.from_numpy(frames[rng.integers(len(frames), size=(self.steps, self.batch_size))])
        optimiser = training.Adam(weights, self.lr, self.schedule, self.steps)
        parameters, gradients = list(network.parameters()), [torch.empty_like(weight) for weight in weights]
        best, lowest, waited = None, np.inf, 0
        for step, batch in enumerate(picks.to(self.planes.device), 1):
            outputs = network(self._gather(batch))
            delta = training.loss_gradient(
                outputs.detach().float(), self.targets[batch], discrete=self.problem.discrete
            )
            torch._foreach_copy_(gradients, torch.autograd.grad(outputs, parameters, delta.to(self.dtype) / len(batch)))
            optimiser.step(gradients)
            torch._foreach_copy_([p.detach() for p in parameters], weights)
            if self.early_stop and step % max(1, self.steps // training.CHECKS) == 0:
                loss, waited = self._loss(network, held_out), waited + 1
                if loss < lowest:
                    best, lowest, waited = copy.deepcopy(network.state_dict()), loss, 0
                if waited == training.PATIENCE:
                    break
        if best:
            network.load_state_dict(best)

    @torch.no_grad()
    def _loss(self, network: nn.Module, frames: np.ndarray) -> float:
        batches = torch.from_numpy(frames).to(self.planes.device).split(CHUNK)
        outputs = torch.cat([network(self._gather(batch)) for batch in batches]).float()
        return training.mean_loss(outputs, self.targets[frames], discrete=self.problem.discrete)

    def _gather(self, batch: torch.Tensor) -> torch.Tensor:
        return self._inputs(self.planes.index_select(0, self.plane_of[batch].flatten()).unflatten(0, (len(batch), -1)))

    def _inputs(self, images: torch.Tensor) -> torch.Tensor:
        # A small network is slow to find the motion in a stack of frames for itself.
        return networks.as_input(images.to(self.device), self.dtype, motion=self.compact)
