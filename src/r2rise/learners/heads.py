"""What a cloned network's outputs mean: their loss in training, and how a chunk of actions is read from them.

Tensors are (networks, features, batch). A chunk is (networks, steps, width, batch), with actions about 1 in size.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

Network = Callable[[torch.Tensor], torch.Tensor]


@dataclasses.dataclass
class SquaredError:
    steps: int
    width: int

    @property
    def outputs(self) -> int:
        return self.steps * self.width

    @property
    def extra_inputs(self) -> int:
        return 0

    def pose(self, inputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> None:
        """Fill in, in place, the extra inputs and the targets of (..., features) training rows."""

    def gradient(self, outputs: torch.Tensor, targets: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
        """Of the loss with respect to the outputs. `valid`, (networks, steps, batch), is 0 past a gap."""
        slopes = self._slopes(self.as_chunks(outputs), self.as_chunks(targets))
        return (slopes if self.steps == 1 else slopes.mul_(valid[:, :, None])).flatten(1, 2)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
        return (self._losses(self.as_chunks(outputs), self.as_chunks(targets)) * valid[:, :, None]).sum()

    def sample(self, network: Network, context: torch.Tensor, keys: np.ndarray) -> torch.Tensor:
        return self.as_chunks(network(context))

    def as_chunks(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs.unflatten(1, (self.steps, self.width))

    def _losses(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return (outputs - targets).square() / 2

    def _slopes(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return outputs - targets


class AbsoluteError(SquaredError):
    def _losses(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return (outputs - targets).abs()

    def _slopes(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return (outputs - targets).sign_()


class CrossEntropy(SquaredError):
    def sample(self, network: Network, context: torch.Tensor, keys: np.ndarray) -> torch.Tensor:
        return self.as_chunks(network(context)).softmax(2)

    def _losses(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return -outputs.log_softmax(2) * targets

    def _slopes(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return outputs.softmax(2).sub_(targets)


class FlowMatching(SquaredError):
    """The network sees a chunk mixed with noise, (1 - time) * noise + time * chunk, and predicts chunk - noise."""

    EULER_STEPS = 8
    # Late enough that a noisy chunk is still nearest to the mode that it came from.
    AGREEMENT_TIMES = (0.5, 0.7, 0.85)

    @property
    def extra_inputs(self) -> int:
        return self.outputs + 1

    def pose(self, inputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> None:
        noise, time = rng.standard_normal(targets.shape, np.float32), rng.random((*targets.shape[:-1], 1), np.float32)
        targets -= noise
        inputs[..., :-1], inputs[..., -1:] = noise + time * targets, self._clock(time)

    def sample(self, network: Network, context: torch.Tensor, keys: np.ndarray) -> torch.Tensor:
        chunk = self._noise(keys, context)
        for step in range(self.EULER_STEPS):
            chunk = chunk + self._velocity(network, context, chunk, step / self.EULER_STEPS) / self.EULER_STEPS
        return self.as_chunks(chunk)

    def denoised(
        self, network: Network, context: torch.Tensor, chunk: torch.Tensor, keys: np.ndarray
    ) -> Iterator[torch.Tensor]:
        """What the network makes of a chunk under noise: about the same chunk, if it lies in any of its modes."""
        for draw, time in enumerate(self.AGREEMENT_TIMES):
            noisy = (1 - time) * self._noise(keys + draw, context) + time * chunk.flatten(1, 2)
            yield self.as_chunks(noisy + (1 - time) * self._velocity(network, context, noisy, time))

    def _velocity(self, network: Network, context: torch.Tensor, noisy: torch.Tensor, time: float) -> torch.Tensor:
        return network(torch.cat([context, noisy, torch.full_like(noisy[:, :1], self._clock(time))], dim=1))

    def _noise(self, keys: np.ndarray, context: torch.Tensor) -> torch.Tensor:
        """A function of the key alone, so that an episode does not depend on which others are played with it."""
        table = _noise_table(self.outputs)
        return torch.from_numpy(table[keys % len(table)]).to(context.device).mT.expand(len(context), -1, -1)

    @staticmethod
    def _clock(time: Any) -> Any:
        """Time, at the scale of the other inputs."""
        return 4 * time - 2


@functools.cache
def _noise_table(width: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((4093, width), np.float32)


HEADS = {"squared": SquaredError, "l1": AbsoluteError, "flow": FlowMatching}
