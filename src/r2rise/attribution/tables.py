"""A map as the tables that users get: by snippet and by episode."""

import numpy as np

from r2rise.attribution.steps import Finding, Table
from r2rise.data.dataset import Dataset
from r2rise.data.snippets import Snippets

MAP_TABLES = ("importance.csv", "episodes.csv")


def with_tables(found: Finding, dataset: Dataset, snippets: Snippets) -> Finding:
    importance = snippets.columns | {name: found.arrays[name] for name in ("score", "stderr", "dropped_agreement")}
    if dataset.planted is not None:
        importance["planted"] = snippets.total(dataset.planted.astype(int)) / snippets.lengths
    found.tables |= {"importance.csv": importance, "episodes.csv": _episodes(found, dataset.rewards, snippets)}
    return found


def _episodes(found: Finding, rewards: np.ndarray | None, snippets: Snippets) -> Table:
    """From best to worst. Equal scores share a rank, and `effect` is `unclear` where a score may be noise."""

    def by_episode(values: np.ndarray) -> np.ndarray:
        return np.bincount(snippets.episode, values)

    score, stderr, shared = (found.arrays[name] for name in ("score", "stderr", "shared_stderr"))
    count = np.bincount(snippets.episode)
    mean = by_episode(score) / count
    error = np.sqrt(by_episode(stderr**2 - shared**2) + by_episode(shared) ** 2) / count
    # The paper's formula gives every snippet the mean return, so only the difference from that says anything.
    lead = mean - (score.mean() if found.facts["estimator"] == "rise" else 0)
    clear = (np.abs(lead) > 2 * error) & (found.facts["signal"] or bool(found.facts["standouts"]))
    order = np.argsort(-mean, kind="stable")
    columns = {
        "rank": 1 + np.searchsorted(-mean[order], -mean),
        "episode": np.arange(len(count)),
        "frames": by_episode(snippets.lengths).astype(int),
        "mean_score": mean,
        "total_score": by_episode(score),
        "return": np.full(len(count), np.nan) if rewards is None else by_episode(snippets.total(rewards)),
        "stderr": error,
        "effect": np.where(clear, np.where(lead > 0, "helps", "hurts"), "unclear"),
    }
    return {name: column[order] for name, column in columns.items()}
