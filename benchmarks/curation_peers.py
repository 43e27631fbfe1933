"""Other ways to rank demonstrations, on the study's own `bc` and simulator. Higher means keep.

Each gives its variants by name: whole episodes, as published, and snippets, as r2rise has them.
"""

import itertools
import time
import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import digamma
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier

from r2rise.attribution.retrain import Retrainer
from r2rise.learners import Lesson
from r2rise.learners.cloning import TrainingSet
from r2rise.learners.mlp import RELU, activations
from r2rise.seeds import seed_for, stream

Rankings = dict[str, np.ndarray]
ROLLOUTS = 100
# TRAK projects each layer's gradient to this many rows and columns. Damping is in units of the mean eigenvalue.
PROJECTED, DAMPINGS = 24, (0.01, 1.0, 10.0)


class Rollouts(NamedTuple):
    """A row for each decision: the network's inputs, the log-probability's gradient at its outputs, and the episode."""

    inputs: torch.Tensor
    slopes: torch.Tensor
    episode: np.ndarray
    returns: np.ndarray


class Peers:
    """`seconds` is the processor time that a method may spend on training and playing more policies."""

    def __init__(self, retrainer: Retrainer, seconds: float) -> None:
        self.learner: Any = retrainer.learner
        self.simulator, self.seconds = retrainer.scorer.simulator, seconds  # type: ignore[attr-defined]
        self.dataset, self.snippets, self.cloning = retrainer.dataset, retrainer.snippets, self.learner.cloning
        self.frames = np.arange(len(self.dataset))
        rows = torch.from_numpy(TrainingSet(self.cloning, self.frames).rows(self.frames))
        self.inputs, self.targets, self.valid = rows.split(self.cloning.columns, dim=1)

    @torch.inference_mode()
    def cupid(self) -> Rankings:
        """Agia et al. (2025): a frame's influence on the return, by the policy gradient and a TRAK ensemble."""
        deadline, total = time.process_time() + self.seconds, np.zeros((len(DAMPINGS), len(self.frames)))
        for member in itertools.count():
            started, policy = time.process_time(), self._train("cupid", member)
            torch.manual_seed(member)
            outputs, targets, valid = policy.network(self.inputs.T[None]), self.targets.T[None], self.valid.T[None]
            # A regression is read as a Gaussian with its residuals' spread.
            played = self._play(policy, ("cupid", member), spread=(outputs - targets)[0].std(1))
            advantages = torch.from_numpy(played.returns - played.returns.mean()).float()[played.episode, None]
            bases = [
                (_random_basis(weight.shape[1]), _random_basis(weight.shape[2] + 1)) for weight, _ in policy.layers
            ]
            slopes = -self.cloning.head.gradient(outputs, targets, valid)[0].T
            gradients = _projected_gradients(policy.layers, self.inputs, slopes, bases)
            wanted = _projected_gradients(policy.layers, played.inputs, played.slopes * advantages, bases).sum(0)
            fisher = gradients.T @ gradients
            for row, damping in enumerate(DAMPINGS):
                damped = fisher + damping * fisher.diag().mean() * torch.eye(len(fisher))
                influence = (gradients @ torch.linalg.solve(damped, wanted)).numpy()
                total[row] += influence / (influence.std() or 1)
            if 2 * time.process_time() - started > deadline:
                break
        variants = (self._variants(each, mean=False).items() for each in total)
        return {
            f"{unit}, damping {d}": order for d, items in zip(DAMPINGS, variants, strict=True) for unit, order in items
        }

    def demo_score(self) -> Rankings:
        """After Chen et al. (2025): how much a frame's state looks like those of successful rollouts.

        A small classifier is fitted to each policy's rollouts, and one to them all. The last policy's choose among
        them. A success is a return above the median, and the policies differ by seed, not by checkpoint.
        """
        deadline, played = time.process_time() + self.seconds / 4, []
        while len(played) < 2 or (len(played) < 8 and time.process_time() < deadline):
            played.append(self._play(self._train("demo score", len(played)), ("demo score", len(played))))
        median = np.median([each.returns for each in played])
        best = max(each.returns.max() for each in played)
        examples = [
            (each.inputs.numpy(), ((each.returns > median) | (each.returns == best))[each.episode]) for each in played
        ]
        *fitted, (states, successes) = examples
        pooled = tuple(map(np.concatenate, zip(*fitted, strict=True)))
        options = {"alpha": 0.1, "batch_size": 512, "learning_rate_init": 3e-3, "max_iter": 20, "random_state": 0}
        with warnings.catch_warnings(action="ignore"):  # of the limit on epochs
            classifiers = [MLPClassifier((8, 8), **options).fit(*each) for each in fitted]
            classifiers.append(MLPClassifier((32, 32), **options).fit(*pooled))
        chosen = min(
            classifiers, key=lambda each: log_loss(successes, each.predict_proba(states), labels=[False, True])
        )
        return self._variants(chosen.predict_proba(self.inputs.numpy())[:, 1])

    def deminf(self) -> Rankings:
        """After Hejna et al. (2025): a frame's share of the KSG estimate of the information between state and action.

        States and action chunks here are short vectors, so they are standardised and not embedded by autoencoders.
        """
        actions = (self.targets - self.targets.mean(0)) / self.targets.std(0).clamp(min=1e-6)
        information, rng = np.zeros(len(self.frames)), stream("deminf")
        for _ in range(4):
            for batch in np.array_split(rng.permutation(self.frames), max(1, len(self.frames) // 1024)):
                apart = [torch.cdist(part[batch], part[batch]) for part in (self.inputs, actions)]
                # Each frame is its own nearest neighbour, so a count includes the estimator's + 1.
                for radius in torch.maximum(*apart).topk(8, largest=False).values[:, 5:].T:
                    information[batch] -= sum(digamma((each <= radius[:, None]).sum(1).numpy()) for each in apart)
        return self._variants(information.clip(*np.percentile(information, [1, 99])))

    def smoothness(self) -> Rankings:
        """Minus the squared second difference of the actions."""
        actions = self.dataset.actions
        actions = np.eye(actions.max() + 1)[actions] if self.cloning.discrete else actions / actions.std(0).clip(1e-6)
        episodes = np.split(actions, self.dataset.episode_ends[:-1])
        bends = [np.diff(np.pad(each, ((1, 1), (0, 0)), "edge"), 2, axis=0) for each in episodes]
        return self._variants(-np.square(np.concatenate(bends)).sum(axis=1))

    def shortest_first(self) -> Rankings:
        return {"episodes": -self.dataset.episode_lengths[self.snippets.episode].astype(float)}

    def _variants(self, per_frame: np.ndarray, *, mean: bool = True) -> Rankings:
        snippets = self.snippets
        of_snippet = snippets.total(per_frame)
        of_episode = np.bincount(snippets.episode, of_snippet)
        if mean:
            of_snippet, of_episode = of_snippet / snippets.lengths, of_episode / self.dataset.episode_lengths
        return {"episodes": of_episode[snippets.episode], "snippets": of_snippet}

    def _train(self, *name: object) -> Any:
        return self.learner.fit([Lesson(self.frames, seed_for("init", *name), seed_for("batches", *name))])

    @torch.inference_mode()
    def _play(self, policy: Any, name: tuple[object, ...], spread: torch.Tensor | None = None) -> Rollouts:
        """Greedily, or with `spread` by sampling."""
        cloning, horizon, space = self.cloning, self.cloning.horizon, self.simulator.action_space
        mean, std, centre, radius = (part[0, :, 0].numpy() for part in policy.scales)
        slots, returns, decisions = np.arange(ROLLOUTS), np.zeros(ROLLOUTS), []
        seeds = np.array([seed_for("peer rollouts", *name, slot) for slot in slots])
        windows = self.simulator.reset(slots, seeds)[:, None].repeat(horizon.history, axis=1)
        for step in itertools.count():
            if step % horizon.execute == 0:
                inputs = torch.from_numpy((cloning.features(windows) - mean) / std)
                outputs = policy.network(inputs.T[None])[0].T.unflatten(1, (horizon.chunk, -1))
                taken, slopes = _sample(outputs, spread, discrete=cloning.discrete)
                slopes[:, horizon.execute :] = 0
                decisions.append((inputs, slopes.flatten(1), torch.from_numpy(slots)))
                if cloning.discrete:
                    chunks = taken.numpy()
                else:
                    origin = horizon.origin(windows[:, -1]) if horizon.relative_to else 0
                    chunks = (taken.numpy() * radius + centre + origin).clip(space.low, space.high).astype(space.dtype)
            result = self.simulator.step(slots, chunks[:, step % horizon.execute])
            returns[slots] += result.rewards
            going = ~(result.terminated | result.truncated)
            windows = np.concatenate([windows[:, 1:], result.observations[:, None]], axis=1)
            slots, windows, chunks = slots[going], windows[going], chunks[going]
            if not len(slots):
                break
        inputs, slopes, episode = map(torch.cat, zip(*decisions, strict=True))
        return Rollouts(inputs, slopes, episode.numpy(), returns)


def _sample(outputs: torch.Tensor, spread: torch.Tensor | None, *, discrete: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """A chunk of actions, and the gradient of its log-probability with respect to the outputs."""
    if spread is None:
        return outputs.argmax(2) if discrete else outputs, torch.zeros_like(outputs)
    if discrete:
        choice = torch.distributions.OneHotCategorical(logits=outputs).sample()
        return choice.argmax(2), choice - outputs.softmax(2)
    noise, spread = torch.randn_like(outputs), spread.view(outputs.shape[1:])
    return outputs + spread * noise, noise / spread


def _random_basis(size: int) -> torch.Tensor:
    return torch.linalg.qr(torch.randn(size, min(size, PROJECTED))).Q


def _projected_gradients(layers: Any, inputs: torch.Tensor, slopes: torch.Tensor, bases: Any) -> torch.Tensor:
    """A row for each input. A layer's gradient is an outer product, so its two factors are projected apart."""
    values, delta, parts = activations(layers, inputs.T[None]), slopes.T[None], []
    for depth in reversed(range(len(layers))):
        rows, columns = bases[depth]
        with_bias = values[depth][0].T @ columns[:-1] + columns[-1]
        parts.append(((delta[0].T @ rows)[:, :, None] * with_bias[:, None]).flatten(1))
        delta = RELU.backward(layers[depth][0].mT @ delta, values[depth])
    return torch.cat(parts, dim=1)
