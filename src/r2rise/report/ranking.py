"""The ranking that a study stands behind, as figures and the page show it."""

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
    """A value for each snippet; higher is better. Where no ranking was chosen by retraining, the map's scores."""
    if "ranking" in results.findings:
        return results.findings["ranking"].arrays["order"]
    return results.findings["map"].arrays["score"]


def signal_name(results: Results) -> str:
    return results.findings["ranking"].facts["signal_name"] if "ranking" in results.findings else "influence"


def percentiles(order: np.ndarray) -> np.ndarray:
    """Each snippet's place in the ranking, from 0 (worst) to 100 (best)."""
    return 100 * (ranks(order) - 0.5) / len(order)
