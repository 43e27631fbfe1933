"""The optimiser, and the statistics of a training set."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.optim.adam import adam

Transform = Callable[[np.ndarray], np.ndarray]
# When held-out frames end in the middle of an episode, this many of the next are not trained on.
MARGIN = 20


class Adam:
    """Fused Adam through torch's functional form, since the Optimizer class takes a second to import its compiler."""

    def __init__(self, parameters: Sequence[torch.Tensor], rates: Sequence[float]) -> None:
        self.parameters = list(parameters)
        self.means, self.squares = ([torch.zeros_like(p) for p in parameters] for _ in range(2))
        self.counts = [torch.zeros((), device=p.device) for p in parameters]
        self.rates = iter(rates)

    @torch.no_grad()
    def step(self, gradients: Sequence[torch.Tensor]) -> None:
        state: tuple[Any, ...] = (self.parameters, list(gradients), self.means, self.squares, [], self.counts)
        fixed = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0, "amsgrad": False, "maximize": False}
        adam(*state, lr=next(self.rates), fused=True, **fixed)  # type: ignore[arg-type, misc]


def learning_rate(lr: float, schedule: str, share_left: float) -> float:
    return lr * max(share_left, 0) if schedule == "linear" else lr


def learning_rates(lr: float, schedule: str, steps: int, warmup: int = 0) -> list[float]:
    return [
        min(learning_rate(lr, schedule, 1 - step / steps), lr * (step + 1) / max(warmup, 1)) for step in range(steps)
    ]


def moments(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and scale of each feature; a constant one has scale 1."""
    columns = np.ascontiguousarray(vectors.T, float)
    mean, std = columns.mean(axis=1), columns.std(axis=1)
    return mean.astype(np.float32), np.where(std > 1e-6 * np.maximum(np.abs(mean), 1e-3), std, 1).astype(np.float32)


def standardiser(vectors: np.ndarray) -> Transform:
    mean, std = moments(vectors)
    return lambda others: (others - mean) / std


def hold_out(
    frames: np.ndarray, episode_ends: np.ndarray, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Frames to train on, and frames to stop early by, of which there are none if too few can be spared.

    Neighbouring frames are nearly copies, so whole episodes are held out; or, if they are long, the start of one.
    """
    wanted = int(share * len(frames))
    if not wanted:
        return frames, frames[:0]
    places = rng.permutation(len(episode_ends))[np.searchsorted(episode_ends, frames, side="right")]
    shuffled, places = frames[np.argsort(places, kind="stable")], np.sort(places)
    whole = int(np.searchsorted(places, places[wanted - 1], side="right"))
    held, resume = (whole, whole) if whole <= min(2 * wanted, len(frames) // 2) else (wanted, wanted + MARGIN)
    return (np.sort(shuffled[resume:]), np.sort(shuffled[:held])) if resume < len(frames) else (frames, frames[:0])
