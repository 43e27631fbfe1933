"""Figures of retrained policies' scores: the curves (the paper's Figure 4), and curation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from r2rise.attribution.results import Results
from r2rise.report.figures.style import (
    BLUE,
    GREY,
    VERMILION,
    Drawing,
    as_columns,
    draw_intervals,
    frame_the_means,
    interval_columns,
    panels,
    score_label,
)
from r2rise.report.ranking import ARMS, CURVE_LINES, ranker, signal_labels, signal_name
from r2rise.stats import describe

COLOURS = {"most": BLUE, "least": VERMILION, "random": GREY}


def curves(results: Sequence[Results]) -> Drawing:
    """A row for each learner: its ranking and, where that was retrained on too, the paper's formula."""
    lines = {row["line"] for each in results for row in each.findings["curves"].facts["rows"]}
    title = f"{results[0].env}: retraining on part of the data"
    figure, rows = panels(title, len(results), 1 + ("rise_most" in lines), (6, 4.4), sharey="row")
    table = []
    for row, each in zip(rows, results, strict=True):
        facts = each.findings["curves"].facts
        points, leads = facts["rows"], facts["lead_of_most"]
        repeats = max(point["retrains"] for point in points)
        title = f"{ranker(each)}, by {signal_name(each)}"
        title += f", {repeats} retrain{'s' * (repeats > 1)} a point"
        title += f"\nbest minus worst: {describe(leads['least'], '+')}"
        row[0].set_title(f"{title}\nbest minus random: {describe(leads['random'], '+')}")
        _draw_lines(row[0], points, ("most", "random", "least"), each.summary["unit"])
        for axes in row[1:]:
            axes.set_title(f"{ranker(each)}, by the paper's formula")
            _draw_lines(axes, points, ("rise_most", "random", "rise_least"), each.summary["unit"])
        frame_the_means(row[0], points)
        table += [{"learner": each.learner} | point for point in points]
    return figure, as_columns(table)


def curation(results: Sequence[Results]) -> Drawing:
    figure, rows = panels(f"{results[0].env}: curation", len(results), 2, (5.4, 4.2), sharey="row")
    table = []
    for (search, check), each in zip(rows, results, strict=True):
        found, unit = each.findings["curation"], each.summary["unit"]
        ranking = each.summary["ranking"]
        stages = {f"round {number}": point for number, point in enumerate(ranking["rounds"], 1)}
        _draw_search(search, ranking["candidates"], ranking["rounds"])
        search.set(title=f"{ranker(each)}: the search\nwhich chooses, and so proves nothing", ylabel=unit)

        returns = [found.facts["returns"][arm] for arm in ARMS]
        for place, (scores, colour) in enumerate(zip(found.arrays["scores"].T, (BLUE, VERMILION, GREY), strict=True)):
            check.scatter(np.full(len(scores), place), scores, color=colour, alpha=0.5, linewidths=0)
        draw_intervals(check, np.arange(len(ARMS)) + 0.15, returns, color="black", linestyle="")
        check.set_xticks(range(len(ARMS)), list(ARMS.values()))
        outcome = "adopted" if found.facts["adopted"] else "not adopted"
        gain = describe(found.facts["gain_over_all"], "+")
        check.set_title(f"{each.learner}, the check on fresh seeds: {outcome}\ngain over all the data {gain}")
        check.set(xlim=(-0.5, 2.6), ylabel=score_label(unit, returns))

        stages |= {f"{point['name']} {point['percent_kept']:g}%": point for point in ranking["candidates"]}
        for stage, point in (stages | found.facts["returns"]).items():
            table.append({"learner": each.learner, "stage": stage} | {k: point[k] for k in ("mean", "low", "high")})
    return figure, as_columns(table)


def _draw_lines(axes: Any, points: list[dict[str, Any]], lines: Sequence[str], unit: str) -> None:
    for nudge, line in enumerate(lines, -1):
        own, end = [point for point in points if point["line"] == line], line.removeprefix("rise_")
        shares = [point["percent_kept"] + nudge for point in own]
        draw_intervals(axes, shares, own, label=CURVE_LINES[end], color=COLOURS[end])
    axes.set(xlabel="snippets kept (%)", ylabel=score_label(unit, points))
    axes.legend()


def _draw_search(axes: Any, candidates: list[dict[str, Any]], rounds: list[Any]) -> None:
    for name, label in signal_labels(point["name"] for point in candidates).items():
        own = sorted((point for point in candidates if point["name"] == name), key=lambda point: point["percent_kept"])
        axes.plot([point["percent_kept"] for point in own], interval_columns(own)[0], marker=".", label=label)
    if rounds:
        kept, means = [100 * each["kept"] for each in rounds], np.array([each["mean"] for each in rounds], float)
        axes.plot(kept, means, ".:", color=GREY, label="the masks of each round")
        for number, position in enumerate(zip(kept, means, strict=True), 1):
            axes.annotate(str(number), position, xytext=(4, 2), textcoords="offset points", color=GREY)
    if candidates or rounds:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=3, fontsize=8)
    else:
        axes.text(0.5, 0.5, "there was no search", transform=axes.transAxes, ha="center", color=GREY)
    axes.set_xlabel("snippets kept (%)")
