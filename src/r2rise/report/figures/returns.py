"""Figures of retrained policies' returns: the paper's 3, 4 and 6, and curation."""

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure

from r2rise import archive
from r2rise.data.dataset import Dataset
from r2rise.data.snippets import Snippets
from r2rise.pipeline.curation import ARMS
from r2rise.pipeline.plan import Source
from r2rise.pipeline.tables import as_columns
from r2rise.pipeline.trials import records_of
from r2rise.report.figures.style import (
    BLUE,
    GREEN,
    GREY,
    VERMILION,
    Table,
    draw_intervals,
    frame_the_means,
    panels,
    stack_tables,
)
from r2rise.stats import describe, mean_interval, spread_ratio

LINES = {"most": ("most important", BLUE), "least": ("least important", VERMILION), "random": ("random", GREY)}
RETURN = "return (95% interval)"


def curves(source: Source, frames: Dataset, snippets: Snippets) -> tuple[Figure, Table]:
    experiments = [experiment for experiment in source.experiments if experiment.config.curves.shares]
    figure, (row,) = panels(f"{source.env}: retraining on part of the data", 1, len(experiments), (6, 4.4))
    table = []
    for axes, experiment in zip(row, experiments, strict=True):
        facts = archive.load(experiment.curves / "curves.npz")[0]
        rows = facts["rows"]
        for nudge, (line, (label, colour)) in enumerate(LINES.items(), -1):
            points = [point for point in rows if point["line"] == line]
            draw_intervals(axes, [point["percent_kept"] + nudge for point in points], points, label=label, color=colour)
        repeats = experiment.config.curves.repeats
        title = f"{experiment.learner}, {repeats} retrain{'s' * (repeats > 1)} a point"
        title += "".join(f"\nmost minus {line}: {describe(lead, '+')}" for line, lead in facts["lead_of_most"].items())
        axes.set(title=title, xlabel="snippets kept (%)", ylabel=RETURN if repeats > 1 else "return")
        axes.legend()
        frame_the_means(axes, rows)
        table += [{"learner": experiment.learner} | point for point in rows]
    return figure, as_columns(table)


def curation(source: Source, frames: Dataset, snippets: Snippets) -> tuple[Figure, Table]:
    experiments = [experiment for experiment in source.experiments if experiment.curation_batches]
    figure, rows = panels(f"{source.env}: curation", len(experiments), 2, (5.2, 3.8), sharey="row")
    table = []
    for (search, check), experiment in zip(rows, experiments, strict=True):
        facts, arrays = archive.load(experiment.curation / "curation.npz")
        rounds = range(1, len(facts["rounds"]) + 1)
        draw_intervals(search, rounds, facts["rounds"], color=BLUE)
        search.set(
            title=f"{experiment.learner}: the search\nmean over each round's masks", xlabel="round", ylabel=RETURN
        )
        search.xaxis.get_major_locator().set_params(integer=True)
        names = ["chosen set", "all data", "random, same size"]
        scores = dict(zip(names, arrays["scores"].T, strict=True))
        sns.stripplot(scores, ax=check, palette=[BLUE, VERMILION, GREY], jitter=False, alpha=0.5)
        draw_intervals(check, np.arange(3) + 0.15, [facts["returns"][arm] for arm in ARMS], color="black", linestyle="")
        outcome = "adopted" if facts["adopted"] else "not adopted"
        check.set_title(
            f"the check on fresh seeds: {outcome}\ngain over all data {describe(facts['gain_over_all'], '+')}"
        )
        stages = {f"round {n}": point for n, point in zip(rounds, facts["rounds"], strict=True)} | facts["returns"]
        table += [
            {"learner": experiment.learner, "stage": k} | {n: v[n] for n in ("mean", "low", "high")}
            for k, v in stages.items()
        ]
    return figure, as_columns(table)


def segments(source: Source, frames: Dataset, snippets: Snippets) -> tuple[Figure, Table]:
    figure, rows = panels(
        f"{source.env}: do masks differ more than retrains do?", len(source.experiments), 2, (5.4, 3.4), sharey="row"
    )
    tables = []
    for row, experiment in zip(rows, source.experiments, strict=True):
        records = records_of(experiment.segments, frames)
        ratio = describe(spread_ratio(records[:10].scores, records[10:].scores))
        for axes, group, part in zip(row, ("ten masks", "one mask"), (records[:10], records[10:]), strict=True):
            mean, deviation = part.scores, part.returns.std(axis=1)
            axes.bar(range(1, 11), mean, yerr=deviation, color=BLUE if group == "ten masks" else GREY, capsize=2)
            title = f"{experiment.learner}, {group}: policies' means have s.d. {np.nanstd(mean, ddof=1):.3g}"
            title += f"\nratio to one mask's: {ratio}" if group == "ten masks" else ""
            axes.set(title=title, xlabel="retrain", ylabel="return (s.d. over episodes)", xticks=range(1, 11))
            tables.append(
                {"learner": experiment.learner, "group": group, "retrain": range(1, 11), "mean": mean, "sd": deviation}
            )
    return figure, stack_tables(tables)


def transfer(source: Source, frames: Dataset, snippets: Snippets) -> tuple[Figure, Table]:
    gail = next(experiment for experiment in source.experiments if experiment.learner == "gail")
    arms = [f"{experiment.learner}'s map" for experiment in source.experiments] + ["random"]
    colours = [*sns.color_palette([BLUE, VERMILION, GREEN], len(arms) - 1), GREY]
    figure, ((during, after),) = panels(f"{source.env}: GAIL on half of the snippets", 1, 2, (5.5, 4))
    records, table, drawn = records_of(gail.transfer, frames), [], []
    for i, (arm, colour) in enumerate(zip(arms, colours, strict=True)):
        own = records[i :: len(arms)]
        own = own[own.succeeded]
        steps = own.curves[0, :, 0] if len(own) else np.zeros(0)
        points = [mean_interval(own.curves[:, k, 1]) for k in range(len(steps))]
        mean, low, high = (np.array([point[key] for point in points], float) for key in ("mean", "low", "high"))  # type: ignore[literal-required]
        drawn += points
        known = ~np.isnan(mean)
        during.plot(steps[known], mean[known], label=arm, color=colour, marker=".")
        during.fill_between(steps, low, high, color=colour, alpha=0.12, linewidth=0)
        draw_intervals(after, [arm], [mean_interval(own.scores)], color=colour)
        table += [{"chosen_by": arm, "steps": int(step), **point} for step, point in zip(steps, points, strict=True)]
        table.append({"chosen_by": arm, "steps": "evaluation", **mean_interval(own.scores)})
    during.set(
        title=f"while training, {gail.config.curves.repeats} retrains a line", xlabel="environment steps", ylabel=RETURN
    )
    frame_the_means(during, drawn)
    during.legend(title="snippets chosen by")
    after.set(title="evaluation after training", ylabel=RETURN, xmargin=0.3)
    return figure, as_columns(table)
