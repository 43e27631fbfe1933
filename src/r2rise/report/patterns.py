"""What the worst snippets, or the worst starts, have in common, where a test supports it.

The worst quarter is compared with the best, so that a region that merely has large scores of both signs is not blamed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from r2rise.data.dataset import Dataset
from r2rise.data.snippets import Snippets
from r2rise.report import traces
from r2rise.seeds import stream
from r2rise.stats import number

# The chance of any claim at all when nothing is going on.
FALSE_ALARMS = 0.01
FLIPS, MOST_CLUSTERS, MOST_CLAIMS, MOST_LABELS = 2000, 500, 4, 30
# A smaller difference between the two shares is not worth a reader's time, however sure.
LEAST_DIFFERENCE = 0.1
# Conditions that correlate more than this say the same thing.
ALIKE = 0.5


class Condition(NamedTuple):
    text: str
    holds: np.ndarray
    # The state's dimension that it is about, if any.
    dimension: int | None = None


class Pattern(NamedTuple):
    condition: Condition
    # The share of the worst, and of the best, that meet the condition.
    among_worst: float
    among_best: float
    # The worst item that meets it.
    example: int


def find_patterns(order: np.ndarray, conditions: list[Condition], clusters: np.ndarray) -> list[Pattern]:
    """Conditions that the worst by `order` meet more often than the best, most telling first.

    Items of one cluster (an episode) may depend on each other in any way. So each cluster's evidence is summed, its
    sign is flipped at random, and a condition must beat the best of all conditions in nearly every such flip.
    """
    worst, best = _ends(order)
    if not (conditions and worst.any() and best.any()):
        return []
    compared = worst | best
    outcome = worst[compared] - worst[compared].mean()
    # Merging clusters keeps them independent, and bounds the work.
    cluster = clusters[compared] % MOST_CLUSTERS
    met = (condition.holds[compared] for condition in conditions)
    evidence = np.array([np.bincount(cluster, (each - each.mean()) * outcome) for each in met], float).T
    evidence = evidence / np.maximum(np.linalg.norm(evidence, axis=0), 1e-12)
    flips = stream("patterns").choice([-1.0, 1.0], (FLIPS, len(evidence)))
    threshold = np.quantile((flips @ evidence).max(axis=1), 1 - FALSE_ALARMS) + 1e-9

    supported = [
        Pattern(
            each, each.holds[worst].mean(), each.holds[best].mean(), int(np.where(each.holds, order, np.inf).argmin())
        )
        for each, strength in zip(conditions, evidence.sum(axis=0), strict=True)
        if strength > threshold
    ]
    found: list[Pattern] = []
    for pattern in sorted(supported, key=lambda pattern: pattern.among_best - pattern.among_worst):
        alike = (np.corrcoef(pattern.condition.holds, other.condition.holds)[0, 1] > ALIKE for other in found)
        if pattern.among_worst - pattern.among_best >= LEAST_DIFFERENCE and not any(alike):
            found.append(pattern)
    return found[:MOST_CLAIMS]


def state_conditions(states: np.ndarray, names: list[str]) -> Iterator[Condition]:
    """Each dimension's lowest and highest quarter."""
    for i, name in enumerate(names[: traces.MOST_DIMENSIONS]):
        yield from (condition._replace(dimension=i) for condition in _extremes(name, states[:, i]))


def snippet_conditions(dataset: Dataset, snippets: Snippets) -> Iterator[Condition]:
    def mean(per_frame: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_frame, snippets.first, dtype=float).reshape(len(snippets), -1) / lengths

    lengths, episode_length = snippets.lengths[:, None], dataset.episode_lengths[snippets.episode]
    third = (3 * (snippets.start + snippets.stop) // (2 * episode_length)).astype(int)
    for i, name in enumerate(("first", "middle", "last")):
        yield Condition(f"They are in the {name} third of their episode", third == i)
    yield from _extremes("Their episode's length", episode_length)

    labels = dataset.labels if dataset.groups is None else {"group": dataset.groups}
    for name, texts in labels.items():
        if len(values := np.unique(texts).tolist()) <= MOST_LABELS:
            yield from (Condition(f"Their {name} is “{v}”", (texts == v)[snippets.episode]) for v in values if v)

    if choices := traces.choices(dataset):
        commonest = np.hstack([mean(dataset.actions == i) for i in range(len(choices))]).argmax(axis=1)
        yield from (Condition(f"Their commonest action is “{name}”", commonest == i) for i, name in enumerate(choices))
    else:
        actions = mean(dataset.actions)
        for i, name in enumerate(traces.action_names(dataset)[: traces.MOST_DIMENSIONS]):
            yield from _extremes(f"The action “{name}”", actions[:, i])

    if dataset.state is not None:
        state = dataset.state[:, : traces.MOST_DIMENSIONS]
        yield from state_conditions(mean(state), [f"“{name}”" for name in traces.state_names(dataset)])
        travel = (state[snippets.first + snippets.lengths - 1] - state[snippets.first]) / np.maximum(lengths - 1, 1)
        speed = np.linalg.norm(travel / np.maximum(state[snippets.first].std(axis=0), 1e-12), axis=1)
        slow, fast = np.quantile(speed, [0.25, 0.75])
        yield Condition("The state changes slowly (its slowest quarter)", (speed < slow) & (snippets.lengths > 1))
        yield Condition("The state changes fast (its fastest quarter)", speed > fast)


def _extremes(name: str, values: np.ndarray) -> Iterator[Condition]:
    low, high = np.quantile(values, [0.25, 0.75])
    # A dimension with two values has a quarter at neither end: one of its values is the threshold.
    low, high = (high, low) if (low, high) == (values.min(), values.max()) else (low, high)
    yield Condition(f"{name} is below {number(low)}", values < low)
    yield Condition(f"{name} is above {number(high)}", values > high)


def _ends(order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The worst and the best quarter. Ties are never split, since their order would be the dataset's."""
    low, high = np.quantile(order, [0.25, 0.75])
    if low < high:
        return order <= low, order >= high
    worst = order < low if order.min() < low else order <= low
    return worst, ~worst
