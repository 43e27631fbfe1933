"""Masks: one flag a snippet, True where it is kept."""

import numpy as np

from r2rise.attribution.records import Trial
from r2rise.attribution.steps import Evidence, Trials
from r2rise.data.snippets import Snippets
from r2rise.seeds import seed_for, stream


def kept_count(snippets: int, percent_kept: float) -> int:
    """At least one snippet is kept and one removed."""
    return min(max(round(snippets * percent_kept / 100), 1), snippets - 1)


def random_subset(snippets: int, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(snippets) < count


def random_mask(snippets: int, level: int, seed: int, index: int) -> np.ndarray:
    """Every mask of a level keeps the same number, so that the amount of data cannot pose as its quality."""
    return random_subset(snippets, kept_count(snippets, 100 - level), stream("mask", seed, level, index))


def places(scores: np.ndarray) -> np.ndarray:
    """0 for the highest score. Ties are broken at random, not by position in the file."""
    return np.lexsort([stream("ties").random(len(scores)), -scores]).argsort()


def highest(scores: np.ndarray, percent_kept: float) -> np.ndarray:
    return places(scores) < kept_count(len(scores), percent_kept)


def random_trials(evidence: Evidence, *, level: int, seed: int, episodes: int) -> Trials:
    return lambda i: seeded_trial(random_mask(len(evidence.snippets), level, seed, i), (seed, level, i), episodes)


def control_trials(evidence: Evidence, *, level: int, seed: int, episodes: int) -> Trials:
    """The first random mask again and again, which shows how much returns vary with no change of data."""
    return lambda i: seeded_trial(random_mask(len(evidence.snippets), level, seed, 0), ("one mask", seed, i), episodes)


def seeded_trial(mask: np.ndarray, name: tuple[object, ...], episodes: int) -> Trial:
    """Trials of one name start from the same weights, and play the same episodes."""
    return Trial(mask, name, episode_seeds(name, episodes))


def episode_seeds(name: tuple[object, ...], episodes: int) -> tuple[int, ...]:
    return tuple(seed_for("episode", *name, k) for k in range(episodes))


def segment_mask(snippets: Snippets, rng: np.random.Generator) -> np.ndarray:
    """Each episode cut into ten equal segments, of which a random five are kept."""
    counts = np.bincount(snippets.episode)
    place = np.arange(len(snippets)) - (np.cumsum(counts) - counts)[snippets.episode]
    kept = np.array([random_subset(10, 5, rng) for _ in counts])
    return kept[snippets.episode, 10 * place // counts[snippets.episode]]
