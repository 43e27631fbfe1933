"""Figure 5: how far two learners' maps differ, beside how far unrelated maps do."""

import itertools
from collections.abc import Sequence

import numpy as np

from r2rise.attribution.results import Results
from r2rise.report.figures.style import Drawing, heatmap, panels, stack_tables
from r2rise.seeds import stream
from r2rise.stats import rank_correlation

ROTATIONS = 500
COMPARISON = (
    "mean deviation {deviation:.3f}; unrelated maps {unrelated_deviation:.3f}\n"
    "rank correlation {rank_correlation:.2f}; unrelated {unrelated_low:.2f} to {unrelated_high:.2f}"
)


def draw(results: Sequence[Results]) -> Drawing:
    pairs = list(itertools.combinations(results, 2))
    figure, rows = panels(f"{results[0].env}: deviation between maps, each scaled to 0..1", len(pairs), 2, (5.6, 4.2))
    tables = []
    for row, (first, second) in zip(rows, pairs, strict=True):
        maps = first.findings["map"], second.findings["map"]
        # The paper's formula mostly counts how often a snippet was kept, and learners are given the same masks.
        masks_alone = rank_correlation(*(found.arrays["kept_share"] for found in maps))
        for axes, name, column in zip(row, ("rise", maps[0].facts["estimator"]), ("rise", "score"), strict=True):
            one, other = (_from_zero_to_one(found.arrays[column]) for found in maps)
            facts = compare_maps(one, other) | {"masks_alone": masks_alone if name == "rise" else np.nan}
            image = heatmap(axes, np.abs(one - other), first.snippets, cmap="gray", vmin=0, vmax=1)
            figure.colorbar(image, label="deviation")
            caveat = f"\nnot evidence: the shared masks alone give {masks_alone:.2f}" if name == "rise" else ""
            axes.set_title(f"{first.learner} against {second.learner}, {name}\n{COMPARISON.format(**facts)}{caveat}")
            tables.append({"first": first.learner, "second": second.learner, "estimator": name} | facts)
    return figure, stack_tables(tables)


def compare_maps(one: np.ndarray, other: np.ndarray) -> dict[str, float]:
    """Unrelated maps are the same two, with one rotated along the snippets, which keeps its runs of like scores."""
    rotated = [np.roll(other, shift) for shift in stream("rotations").integers(1, len(other), ROTATIONS)]
    chance = np.quantile([rank_correlation(one, each) for each in rotated], [0.025, 0.975])
    return {
        "deviation": float(np.abs(one - other).mean()),
        "unrelated_deviation": float(np.mean([np.abs(one - each).mean() for each in rotated])),
        "rank_correlation": rank_correlation(one, other),
        "unrelated_low": float(chance[0]),
        "unrelated_high": float(chance[1]),
    }


def _from_zero_to_one(score: np.ndarray) -> np.ndarray:
    return (score - score.min()) / (np.ptp(score) or 1)
