"""Figures of importance maps: the paper's 2a, 2b and 5."""

import itertools
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from r2rise.data.dataset import Dataset
from r2rise.data.snippets import Snippets
from r2rise.pipeline.importance import Map
from r2rise.pipeline.plan import Experiment, Source
from r2rise.pipeline.trials import trials_of
from r2rise.report.figures.style import Table, panels, stack_tables
from r2rise.report.grid import colour_limit, film_strip, snippet_frames, snippet_grid
from r2rise.seeds import stream
from r2rise.stats import rank_correlation

STRIPS, STRIP_FRAMES, SHUFFLES = 4, 10, 500


def maps(source: Source, frames: Dataset, snippets: Snippets) -> tuple[Figure, Table]:
    fitted = _maps(source)
    figure, rows = panels(
        f"{source.env}: importance of each snippet", len(fitted), 2 + (frames.planted is not None), (5.4, 3.8)
    )
    tables = []
    for row, (learner, found) in zip(rows, fitted.items(), strict=True):
        estimator = found.facts["estimator"]
        for axes, name, score in zip(row, ("rise", estimator), (found.rise, found.score), strict=False):
            held_out = found.facts["held_out"][name]
            centre = score.mean() if name == "rise" else 0
            limit, signal = colour_limit(score - centre), held_out["low"] > 0
            # A map without signal is drawn faint, so that noise does not look like a finding.
            style = {"cmap": "RdBu", "vmin": centre - limit, "vmax": centre + limit, "alpha": 1 if signal else 0.25}
            figure.colorbar(_heatmap(axes, score, snippets, **style), label="score (higher helps)")
            what = "the paper's formula" if name == "rise" else name
            evidence = "held-out correlation {mean:.2f} ({low:.2f} to {high:.2f})".format(**held_out)
            axes.set_title(f"{learner}, {what}\n{evidence}")
            if not signal:
                axes.text(0.5, 0.5, "no detectable signal", transform=axes.transAxes, ha="center", size=15, color="0.2")
        if frames.planted is not None:
            _heatmap(row[2], frames.planted[snippets.first], snippets, cmap="Reds", vmin=0, vmax=1.3)
            row[2].set_title("the known answer\nred: planted, by the second operator")
        tables.append({"learner": learner, **snippets.columns, "rise": found.rise, "score": found.score})
    return figure, stack_tables(tables)


def frames(source: Source, demos: Dataset, snippets: Snippets) -> tuple[Figure, Table]:
    fitted = _maps(source)
    count = min(STRIPS, len(snippets))
    figure, rows = panels(
        f"{source.env}: the highest-scoring snippets", count, len(fitted), (7.5, 1.15 if demos.images else 1.6)
    )
    tables = []
    for column, (learner, found) in zip(rows.T, fitted.items(), strict=True):
        best = np.argsort(-found.score, kind="stable")[:count]
        doubt = "" if found.facts["signal"] else "; the map has no detectable signal"
        for axes, snippet in zip(column, best, strict=True):
            if demos.images:
                axes.imshow(film_strip(demos, snippet_frames(snippets, snippet, STRIP_FRAMES)), cmap="gray")
                axes.set_axis_off()
            else:
                picked = snippet_frames(snippets, snippet, 200)
                steps, vectors = (
                    picked - snippets.first[snippet] + snippets.start[snippet],
                    demos.observations(picked)[:, :8],
                )
                axes.plot(steps, vectors, marker=".", label=[f"obs {i}" for i in range(vectors.shape[1])])
            where = (
                f"episode {snippets.episode[snippet]}, frames {snippets.start[snippet]} to {snippets.stop[snippet] - 1}"
            )
            axes.set_title(f"{learner}: {where}{doubt}", size=9, loc="left")
        if not demos.images:
            column[0].legend(ncols=4, fontsize=7)
        tables.append(
            {"learner": learner} | {k: v[best] for k, v in (snippets.columns | {"score": found.score}).items()}
        )
    return figure, stack_tables(tables)


def deviation(source: Source, frames: Dataset, snippets: Snippets) -> tuple[Figure, Table]:
    pairs = list(itertools.combinations(_maps(source).items(), 2))
    figure, rows = panels(f"{source.env}: deviation between maps, each scaled to 0..1", len(pairs), 2, (5.6, 4.2))
    tables, experiments = [], {experiment.learner: experiment for experiment in source.experiments}
    for row, ((first, a), (second, b)) in zip(rows, pairs, strict=True):
        masks_alone = rank_correlation(
            *(_rise_at_equal_returns(experiments[k], frames, snippets) for k in (first, second))
        )
        for axes, name, scores in zip(
            row, ("rise", a.facts["estimator"]), ((a.rise, b.rise), (a.score, b.score)), strict=True
        ):
            one, other = ((score - score.min()) / (np.ptp(score) or 1) for score in scores)
            facts = compare_maps(one, other) | {"masks_alone": masks_alone if name == "rise" else np.nan}
            figure.colorbar(
                _heatmap(axes, np.abs(one - other), snippets, cmap="gray", vmin=0, vmax=1), label="deviation"
            )
            axes.set_title(
                f"{first} against {second}, {name}\n"
                "mean deviation {deviation:.3f}; unrelated maps {unrelated_deviation:.3f}\n"
                "rank correlation {rank_correlation:.2f}; unrelated {unrelated_low:.2f} to {unrelated_high:.2f}".format(
                    **facts
                )
                + (f"\nnot evidence: the shared masks alone give {masks_alone:.2f}" if name == "rise" else "")
            )
            tables.append({"first": first, "second": second, "estimator": name} | facts)
    return figure, stack_tables(tables)


def compare_maps(one: np.ndarray, other: np.ndarray) -> dict[str, float]:
    """Unrelated maps are the same two, with one rotated along the snippets, which keeps its runs of like scores."""
    rotated = [np.roll(other, shift) for shift in stream("rotations").integers(1, len(other), SHUFFLES)]
    chance = np.quantile([rank_correlation(one, each) for each in rotated], [0.025, 0.975])
    return {
        "deviation": float(np.abs(one - other).mean()),
        "unrelated_deviation": float(np.mean([np.abs(one - each).mean() for each in rotated])),
        "rank_correlation": rank_correlation(one, other),
        "unrelated_low": float(chance[0]),
        "unrelated_high": float(chance[1]),
    }


def _rise_at_equal_returns(experiment: Experiment, frames: Dataset, snippets: Snippets) -> np.ndarray:
    """The paper's formula mostly counts how often a snippet was kept, and learners are given the same masks."""
    total = np.zeros(len(snippets))
    for batch in experiment.random:
        for mask, *_ in map(trials_of(batch, frames, snippets), range(batch.count)):
            total += mask / max(1, mask.sum())
    return total


def _maps(source: Source) -> dict[str, Map]:
    return {experiment.learner: Map.load(experiment.map / "map.npz") for experiment in source.experiments}


def _heatmap(axes: Any, values: np.ndarray, snippets: Snippets, **style: Any) -> Any:
    grid = snippet_grid(snippets)
    extent = (0, grid.shape[1] * snippets.lengths.max(), len(grid) - 0.5, -0.5)
    image = axes.imshow(
        np.where(grid < 0, np.nan, values[grid]), aspect="auto", extent=extent, interpolation="nearest", **style
    )
    axes.set(xlabel="frame", ylabel="episode", facecolor="0.85")
    axes.grid(False)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    episode_of_row = snippets.episode[grid[:, 0]]
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda row, _: str(episode_of_row[int(np.clip(row, 0, len(grid) - 1))]))
    )
    return image
