"""Figures of what each snippet and each group is worth. The first is the paper's Figure 2a."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from r2rise.attribution.results import Results
from r2rise.report.figures.style import GREY, VERMILION, Drawing, heatmap, panels, stack_tables
from r2rise.report.grid import colour_limit
from r2rise.report.ranking import influence_holds, order_of, percentiles, ranker, signal_name
from r2rise.stats import describe, is_positive


def maps(results: Sequence[Results]) -> Drawing:
    """The ranking that retraining tested, beside the influence map and the paper's formula."""
    planted, snippets = results[0].dataset.planted, results[0].snippets
    columns = 3 + (planted is not None)
    figure, rows = panels(f"{results[0].env}: what each snippet is worth", len(results), columns, (5, 3.8))
    tables = []
    for row, each in zip(rows, results, strict=True):
        found, verdict = each.findings["map"], each.summary["map"]
        place = percentiles(order_of(each))
        evidence = f"best minus worst: {describe(verdict['lead'], '+')}" if verdict["lead"] else "not retrained on"
        row[0].set_title(f"{ranker(each)}, the ranking, by {signal_name(each)}\n{evidence}")
        _draw_scores(row[0], each, place, (0, 100), verdict["signal"], "percentile (higher is better)")

        for axes, name, column in zip(row[1:3], (found.facts["estimator"], "rise"), ("score", "rise"), strict=True):
            score, held_out = found.arrays[column], found.facts["held_out"][name]
            centre = score.mean() if name == "rise" else 0
            limit = colour_limit(score - centre)
            predicts = influence_holds(each) if column == "score" else is_positive(held_out)
            what = "the paper's formula" if name == "rise" else f"influence ({name})"
            axes.set_title(f"{ranker(each)}, {what}\nheld-out correlation {_correlation(held_out)}")
            _draw_scores(axes, each, score, (centre - limit, centre + limit), predicts, "score (higher helps)")
        if planted is not None:
            heatmap(row[3], snippets.total(planted.astype(int)) / snippets.lengths, snippets, cmap="Reds", vmax=1.3)
            row[3].set_title("the known answer\nred: planted, by the second operator")
        scores = {"rise": found.arrays["rise"], "score": found.arrays["score"], "percentile": place}
        tables.append({"learner": each.learner} | snippets.columns | scores)
    return figure, stack_tables(tables)


def groups(results: Sequence[Results]) -> Drawing:
    tables = [{"learner": each.learner} | table for each in results if (table := each.table("groups.csv"))]
    count = len(tables[0]["group"])
    height = min(1.2 + 0.3 * count, 30)
    figure, (row,) = panels(f"{results[0].env}: what each group is worth", 1, len(tables), (6.4, height))
    for axes, table in zip(row, tables, strict=True):
        order = np.argsort(table["effect"], kind="stable")
        effect, low, high = (np.asarray(table[name], float)[order] for name in ("effect", "low", "high"))
        colours = np.where(np.asarray(table["accused"], bool)[order], VERMILION, GREY)
        axes.axvline(0, color="0.3", linewidth=0.8)
        axes.hlines(range(count), low, high, colors=colours)
        axes.scatter(effect, range(count), c=colours, zorder=3)
        axes.set_yticks(range(count), [f"{str(table['group'][i])[:40]} ({table['episodes'][i]})" for i in order])
        axes.set(
            title=f"{table['learner']}: " + ("orange does harm" if any(table["accused"]) else "no group is accused"),
            xlabel=f"effect of keeping the group on the {results[0].summary['unit']}, with its interval",
            ylabel="group (episodes)",
            ylim=(count - 0.5, -0.5),
        )
    return figure, stack_tables(tables)


def _draw_scores(
    axes: Any, results: Results, values: np.ndarray, span: tuple[float, float], signal: bool, label: str
) -> None:
    # A map without signal is drawn faint, so that noise does not look like a finding.
    image = heatmap(axes, values, results.snippets, cmap="RdBu", clim=span, alpha=1 if signal else 0.25)
    axes.figure.colorbar(image, label=label)
    if not signal:
        axes.text(0.5, 0.5, "no detectable signal", transform=axes.transAxes, ha="center", size=15, color="0.2")


def _correlation(held_out: Any) -> str:
    if None in held_out.values():
        return "unknown"
    return "{mean:.2f} ({low:.2f} to {high:.2f})".format(**held_out)
