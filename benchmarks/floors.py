"""The least that some work could take on one core: its matrix products at the measured peak, plus its simulator."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.harness import random_batches
from r2rise.environments import make_simulator
from r2rise.experts.train import train_expert
from r2rise.learners import hardware
from r2rise.pipeline import shards
from r2rise.pipeline.experiment import Experiment
from r2rise.pipeline.jobs.retrains import retrainer_for
from r2rise.pipeline.source import Source


class Floor(NamedTuple):
    """In seconds. `training` is the part of `products` that fits the policy."""

    products: float
    training: float
    simulator: float

    def beside(self, seconds: float) -> str:
        least = self.products + self.simulator
        parts = f"{self.products:.3g} s of products and {self.simulator:.3g} s of simulator"
        return f"{seconds:.3g} core-seconds, {seconds / least:.1f}x the floor of {parts}"


def peak_flops(*, fast: bool) -> float:
    dtype = hardware.fast_dtype(torch.device("cpu")) if fast else torch.float32
    square, times = torch.rand(1536, 1536, dtype=dtype), []
    for _ in range(10):
        started = time.perf_counter()
        square @ square
        times.append(time.perf_counter() - started)
    return 2 * len(square) ** 3 / min(times)


@contextlib.contextmanager
def _metered(kind: type, methods: list[str], meter: Callable[[], float]) -> Iterator[list[float]]:
    """How far the meter moves during each call of these methods."""
    readings: list[float] = []

    def metered(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            before, result = meter(), method(*arguments)
            readings.append(meter() - before)
            return result

        return call

    with mock.patch.multiple(kind, **{name: metered(getattr(kind, name)) for name in methods}):
        yield readings


def retrain_floor(experiment: Experiment) -> Floor:
    """For one retrain. The counting is a pass of its own, because it slows the simulator's calls."""
    node, retrainer = random_batches(experiment)[0], retrainer_for(experiment)
    trials = list(map(node.batch.trials(experiment), shards.stacks(0, node.batch.count, node.stack)[0]))
    counter = FlopCounterMode(display=False)
    with counter, _metered(type(retrainer.learner), ["fit"], counter.get_total_flops) as fitting:
        retrainer.retrain(trials)
    with _metered(type(retrainer.scorer.simulator), ["reset", "step"], time.perf_counter) as simulating:
        retrainer.retrain(trials)
    # GAIL and imitation_bc train in float32, but for GAIL's image encoder.
    peak = peak_flops(fast=experiment.learner == "bc" or experiment.source.facts.images)
    return Floor(*(x / len(trials) for x in (counter.get_total_flops() / peak, sum(fitting) / peak, sum(simulating))))


def expert_floor(source: Source) -> Floor:
    kind, recipe = type(make_simulator(source.task)), source.expert.settings["ppo"]
    with FlopCounterMode(display=False) as counter, _metered(kind, ["step"], time.perf_counter) as simulating:
        train_expert(source.task, recipe, 0, source.expert / "floor.npz")
    products = counter.get_total_flops() / peak_flops(fast=source.facts.images)
    return Floor(products, products, sum(simulating))
