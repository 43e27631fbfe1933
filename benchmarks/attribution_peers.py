"""Other libraries' ways to value snippets, on the same data and learner."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from dattri.algorithm.trak import TRAKAttributor
from dattri.task import AttributionTask
from pydvl.valuation.result import ValuationResult
from pydvl.valuation.samplers.msr import MSRSampler
from pydvl.valuation.types import Sample
from torch.utils.data import DataLoader, TensorDataset

from r2rise.attribution.masks import random_mask
from r2rise.attribution.records import Records
from r2rise.attribution.retrain import Retrainer
from r2rise.learners import training
from r2rise.learners.interface import Lesson

ROLLOUTS = 100


class _Replay:
    """A pyDVL utility that looks up the returns of retrains that were already done."""

    def __init__(self, records: Records) -> None:
        self.training_data = range(records.masks.shape[1])
        self.scores = iter(records.scores)

    def __call__(self, sample: Sample) -> float:
        return float(next(self.scores))


def msr_banzhaf(records: Records) -> np.ndarray:
    sampler = MSRSampler()
    updater: Any = sampler.result_updater(ValuationResult.zeros(size=records.masks.shape[1]))
    samples = [Sample(None, np.flatnonzero(mask)) for mask in records.masks]
    for update in sampler.make_strategy(_Replay(records)).process(samples, lambda: False):
        # As updater.process does, but combining the two running means only once, at the end.
        (updater.in_sample_updater if update.in_sample else updater.out_of_sample_updater).process(update)
    result = updater.combine_results()
    return np.nan_to_num(result.values[np.argsort(result.indices)])


def performance_influence(retrainer: Retrainer, damping: float) -> Iterator[tuple[float, np.ndarray]]:
    """CUPID's estimate, through dattri's TRAK: (seconds so far, scores), as an ensemble of policies grows.

    A frame's score is its influence on the log-probability of a policy's own sampled actions, weighted by how far each
    episode's return was above the mean.
    """
    problem, snippets, started = retrainer.problem, retrainer.snippets, time.perf_counter()
    total, targets = np.zeros(len(snippets)), torch.from_numpy(training.targets(problem))
    for member in range(10**6):
        stacked: Any = retrainer.learner.fit(
            [Lesson(snippets.frames(random_mask(len(snippets), 50, 99, member)), member, member)]
        )
        network = _as_module(stacked)
        mean, std = stacked.mean[0, :, 0].clone(), stacked.std[0, :, 0].clone()
        inputs = (torch.from_numpy(problem.frames.observations(slice(None))) - mean) / std
        with torch.no_grad():
            seen, taken, weights = _rollouts(retrainer, network, mean, std, (network(inputs) - targets).std(), member)

        def loss(parameters: Any, data: Any, network: torch.nn.Module = network) -> torch.Tensor:
            outputs = torch.func.functional_call(network, parameters, data[0])
            each = -outputs.log_softmax(-1) * data[1] if problem.discrete else (outputs - data[1]) ** 2
            return (each.sum(-1) * data[2]).sum()

        task = AttributionTask(loss, network, network.state_dict())
        projection = {"proj_dim": 1024, "proj_max_batch_size": 4096, "proj_seed": member, "device": "cpu"}
        attributor = TRAKAttributor(task, lambda parameters, data: 0 * data[2], projection, regularization=damping)
        attributor.cache(DataLoader(TensorDataset(inputs, targets, torch.ones(len(inputs))), 4096))
        influence = attributor.attribute(DataLoader(TensorDataset(seen[None], taken[None], weights[None])))
        scores = snippets.total(influence[:, 0].numpy())
        total = total + scores / scores.std()
        yield time.perf_counter() - started, total


def _as_module(stacked: Any) -> torch.nn.Module:
    layers: list[torch.nn.Module] = []
    for weight, bias in stacked.layers:
        layers += [torch.nn.Linear(weight.shape[2], weight.shape[1]), torch.nn.ReLU()]
        layers[-2].load_state_dict({"weight": weight[0], "bias": bias[0, :, 0]})
    return torch.nn.Sequential(*layers[:-1])


def _rollouts(
    retrainer: Retrainer,
    network: torch.nn.Module,
    mean: torch.Tensor,
    std: torch.Tensor,
    noise: torch.Tensor,
    seed: int,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    problem, slots, returns, steps = retrainer.problem, np.arange(ROLLOUTS), np.zeros(ROLLOUTS), []
    torch.manual_seed(seed)
    observations = retrainer.simulator.reset(slots, slots + ROLLOUTS * seed)
    while len(slots):
        inputs = (torch.from_numpy(observations) - mean) / std
        outputs = network(inputs)
        if problem.discrete:
            taken = torch.distributions.OneHotCategorical(logits=outputs).sample()
            actions = taken.argmax(1).numpy()
        else:
            taken = outputs + noise * torch.randn_like(outputs)
            actions = training.as_policy_outputs(taken.clamp(-1, 1), problem)
        step = retrainer.simulator.step(slots, actions)
        steps.append((inputs, taken, torch.from_numpy(slots)))
        returns[slots] += step.rewards
        going = ~(step.terminated | step.truncated)
        slots, observations = slots[going], step.observations[going]
    seen, taken, episode = map(torch.cat, zip(*steps, strict=True))
    return seen, taken, torch.from_numpy(returns - returns.mean()).float()[episode]
