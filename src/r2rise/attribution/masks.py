"""Masks: one flag a snippet, True where it is kept."""

import numpy as np

from r2rise.data.snippets import Snippets
from r2rise.seeds import stream


def kept_count(snippets: int, percent_kept: float) -> int:
    """At least one snippet is kept and one removed."""
    return min(max(round(snippets * percent_kept / 100), 1), snippets - 1)


def random_subset(snippets: int, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(snippets) < count


def random_mask(snippets: int, level: int, seed: int, index: int) -> np.ndarray:
    """Every mask of a level keeps the same number, so that the amount of data cannot pose as its quality."""
    return random_subset(snippets, kept_count(snippets, 100 - level), stream("mask", seed, level, index))


def highest(scores: np.ndarray, percent_kept: float) -> np.ndarray:
    """Ties are broken at random, not by position in the file."""
    order = np.lexsort([stream("ties").random(len(scores)), -scores])
    mask = np.zeros(len(scores), bool)
    mask[order[: kept_count(len(scores), percent_kept)]] = True
    return mask


def segment_mask(snippets: Snippets, rng: np.random.Generator) -> np.ndarray:
    """Each episode cut into ten equal segments, of which a random five are kept."""
    counts = np.bincount(snippets.episode)
    place = np.arange(len(snippets)) - (np.cumsum(counts) - counts)[snippets.episode]
    kept = np.array([random_subset(10, 5, rng) for _ in counts])
    return kept[snippets.episode, 10 * place // counts[snippets.episode]]
