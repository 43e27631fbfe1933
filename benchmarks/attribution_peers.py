"""Other libraries' ways to value snippets, on the same data and learner."""

import itertools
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
from r2rise.data.store import Episode
from r2rise.learners import Lesson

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
    """CUPID's estimate as an ensemble of policies grows, each with its own rollouts: (seconds so far, scores)."""
    snippets, started, total = retrainer.snippets, time.perf_counter(), 0.0
    for member in itertools.count():
        frames = snippets.frames(random_mask(len(snippets), 50, 99, member))
        policy = retrainer.learner.fit([Lesson(frames, member, member)])
        scores = influence(retrainer, policy, sampled_rollouts(retrainer, policy, member), damping, member)
        total = total + scores / scores.std()
        yield time.perf_counter() - started, total


def influence(retrainer: Retrainer, policy: Any, rollouts: list[Episode], damping: float, seed: int) -> np.ndarray:
    """CUPID's estimate for one single-frame bc policy, through dattri's TRAK.

    A frame's score is its influence on the log-probability of the policy's own sampled actions, weighted by how far
    each rollout's return was above the mean.
    """
    dataset, network = retrainer.dataset, _as_module(policy)

    def loss(parameters: Any, data: Any) -> torch.Tensor:
        outputs = torch.func.functional_call(network, parameters, data[0])
        each = -outputs.log_softmax(-1) * data[1] if policy.cloning.discrete else (outputs - data[1]) ** 2
        return (each.sum(-1) * data[2]).sum()

    task = AttributionTask(loss, network, network.state_dict())
    projection = {"proj_dim": 1024, "proj_max_batch_size": 4096, "proj_seed": seed, "device": "cpu"}
    attributor = TRAKAttributor(task, lambda parameters, data: 0 * data[2], projection, regularization=damping)
    demonstrated = _scaled(policy, dataset.state, dataset.actions)
    attributor.cache(DataLoader(TensorDataset(*demonstrated, torch.ones(len(dataset))), 4096))

    observations, actions = (np.concatenate([rollout[part] for rollout in rollouts]) for part in (0, 1))
    returns = np.array([rollout.rewards.sum() for rollout in rollouts])
    weights = np.repeat(returns - returns.mean(), [len(rollout.actions) for rollout in rollouts])
    played = (*_scaled(policy, observations, actions), torch.from_numpy(weights).float())
    per_frame = attributor.attribute(DataLoader(TensorDataset(*(part[None] for part in played))))
    return retrainer.snippets.total(per_frame[:, 0].numpy())


def sampled_rollouts(retrainer: Retrainer, policy: Any, seed: int) -> list[Episode]:
    """Discrete actions are drawn by their probabilities, and continuous ones with the noise of the policy's own fit."""
    simulator, dataset, rng = retrainer.scorer.simulator, retrainer.dataset, np.random.default_rng(seed)
    space, slots, steps = simulator.action_space, np.arange(ROLLOUTS), [[] for _ in range(ROLLOUTS)]
    noise = None if policy.cloning.discrete else (policy.predictions(dataset)[0] - dataset.actions).std(axis=0)
    observations = simulator.reset(slots, slots + ROLLOUTS * seed)
    while len(slots):
        outputs = policy.chunks(observations[None, :, None], slots[None])[0, :, 0]
        if noise is None:
            actions = (outputs / rng.exponential(size=outputs.shape)).argmax(axis=1)
        else:
            actions = outputs + noise * rng.standard_normal(outputs.shape, np.float32)
        step = simulator.step(slots, actions if noise is None else actions.clip(space.low, space.high))
        for slot, *row in zip(slots, observations, actions, step.rewards, strict=True):
            steps[slot].append(row)
        going = ~(step.terminated | step.truncated)
        slots, observations = slots[going], step.observations[going]
    return [Episode(*map(np.array, zip(*rows, strict=True))) for rows in steps]


def _scaled(policy: Any, observations: np.ndarray, actions: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """As the policy's network takes them and gives them."""
    mean, std, centre, radius = (part[0, :, 0].numpy() for part in policy.scales)
    actions = np.eye(len(centre), dtype=np.float32)[actions] if policy.cloning.discrete else actions
    return torch.from_numpy((observations - mean) / std), torch.from_numpy((actions - centre) / radius)


def _as_module(stacked: Any) -> torch.nn.Module:
    layers: list[torch.nn.Module] = []
    for weight, bias in stacked.layers:
        layers += [torch.nn.Linear(weight.shape[2], weight.shape[1]), torch.nn.ReLU()]
        layers[-2].load_state_dict({"weight": weight[0], "bias": bias[0, :, 0]})
    return torch.nn.Sequential(*layers[:-1])
