"""Which episodes are each other's peers, so that one task is not an outlier of another."""

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from r2rise.faults.outliers import FEWEST_PEERS, UNJUDGED
from r2rise.faults.signals import Signals, principal_components

NEIGHBOURS = 4


def labelled_tasks(labels: np.ndarray, *, rare: int) -> np.ndarray:
    """A number from 1 for each episode's label, or `rare` for a label that has too few episodes to compare."""
    _, tasks, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return np.where(counts[tasks] >= FEWEST_PEERS, tasks + 1, rare)


def apparent_tasks(signals: Signals, labelled: np.ndarray) -> np.ndarray:
    """The labelled tasks, each split into families of episodes that move alike and unlike any other family."""
    outlines = np.array([signals.outline(episode, 8).ravel() for episode in range(len(labelled))])
    outlines = principal_components(outlines, 12)
    tasks = np.full(len(labelled), UNJUDGED)
    for label in np.unique(labelled[labelled != UNJUDGED]):
        members = np.flatnonzero(labelled == label)
        tasks[members] = tasks.max() + 1 + _families(outlines[members])
    return tasks


def _families(outlines: np.ndarray) -> np.ndarray:
    """Episodes are linked to near neighbours. One that is left out of every large family joins the nearest."""
    count = len(outlines)
    distances, neighbours = KDTree(outlines).query(outlines, NEIGHBOURS + 1)
    reach = distances[:, -1]
    # A link must be short by the standards of both its ends, or one odd episode would bridge two tasks.
    sources, ranks = np.nonzero(distances <= 2 * np.minimum(reach[:, None], reach[neighbours]))
    links = coo_array((np.ones(len(sources)), (sources, neighbours[sources, ranks])), (count, count))
    families = csgraph.connected_components(links, directed=False)[1]
    large = np.bincount(families)[families] >= 2 * FEWEST_PEERS
    if not large.any():
        return np.zeros(count, int)
    return families[large][KDTree(outlines[large]).query(outlines)[1]]
