"""Laying snippets out as a picture: a row for each episode."""

import numpy as np

from r2rise.data.snippets import Snippets


def snippet_grid(snippets: Snippets) -> np.ndarray:
    """The snippet in each cell, or -1. An episode far longer than the rest wraps onto more rows."""
    counts = np.bincount(snippets.episode)
    width = int(min(counts.max(), 8 * np.ceil(counts.mean()), 1000))
    rows = -(-counts // width)
    place = np.arange(len(snippets)) - (np.cumsum(counts) - counts)[snippets.episode]
    grid = np.full((rows.sum(), width), -1)
    grid[(np.cumsum(rows) - rows)[snippets.episode] + place // width, place % width] = np.arange(len(snippets))
    return grid


def colour_limit(score: np.ndarray) -> float:
    """Half the range of a colour scale that a few extreme scores cannot flatten."""
    return float(np.quantile(np.abs(score), 0.99) or np.abs(score).max() or 1)


def snippet_frames(snippets: Snippets, snippet: int, most: int) -> np.ndarray:
    """Indices of a snippet's frames, thinned evenly to at most `most`."""
    length = int(snippets.stop[snippet] - snippets.start[snippet])
    return snippets.first[snippet] + np.arange(0, length, -(-length // most))
