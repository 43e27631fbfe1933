"""The ranking that a study stands behind, as figures and the page show it."""

from collections.abc import Iterable

import numpy as np

from r2rise.attribution.results import Results
from r2rise.stats import ranks

# The lines of curves.csv. "Least important" would hide that these snippets do harm.
CURVE_LINES = {
    "most": "the best snippets",
    "random": "random snippets",
    "least": "the worst snippets",
    "rise_most": "the best by the paper's formula",
    "rise_least": "the worst by the paper's formula",
}
ARMS = {"chosen": "curated set", "all": "all the data", "random": "random, same size"}


def order_of(results: Results) -> np.ndarray:
    """A value for each snippet; higher is better."""
    return results.findings["ranking"].arrays["order"]


def signal_labels(names: Iterable[str]) -> dict[str, str]:
    longer = {"all": "all the data", "refined": "refined influence", "expert": "the expert's probability"}
    return {name: longer.get(name, name) for name in names}


def signal_name(results: Results) -> str:
    (label,) = signal_labels([results.summary["ranking"]["signal_name"]]).values()
    return label


def ranker(results: Results) -> str:
    """The learner whose retrains made the map, the ranking and the curves."""
    stand_in = results.summary["stand_in"]
    return f"{stand_in}, standing in for {results.learner}" if stand_in else results.learner


def influence_holds(results: Results) -> bool:
    """Whether held-out masks, a snippet that stands out, or retraining on its ends show that the map is not noise."""
    found = results.findings["map"].facts
    confirmed = results.summary["map"]["signal"] and results.summary["ranking"]["signal_name"] == "influence"
    return bool(found["signal"] or found["standouts"] or confirmed)


def percentiles(order: np.ndarray) -> np.ndarray:
    """Each snippet's place in the ranking, from 0 (worst) to 100 (best)."""
    return 100 * (ranks(order) - 0.5) / len(order)


def by_episode(results: Results, values: np.ndarray) -> np.ndarray:
    """The mean over each episode's snippets."""
    return np.bincount(results.snippets.episode, values) / np.bincount(results.snippets.episode)


def episodes_that_matter(results: Results) -> list[int]:
    """Every episode, the worst first, with those of the worst snippets and a few of the best among them."""
    place = percentiles(order_of(results))
    worst_snippet = np.minimum.reduceat(place, np.flatnonzero(results.snippets.start == 0))
    mean = by_episode(results, place)
    turn = np.min([ranks(mean), 2 * ranks(worst_snippet), 5 * ranks(-mean)], axis=0)
    return np.argsort(turn, kind="stable").tolist()
