"""Figure 6: GAIL on the better half by each learner's ranking, and on a random half."""

import itertools
from collections.abc import Sequence

import numpy as np

from r2rise.attribution.results import Results
from r2rise.report.figures.style import (
    BLUE,
    GREEN,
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
from r2rise.stats import mean_interval


def draw(results: Sequence[Results]) -> Drawing:
    gail = next(each for each in results if "transfer_scores" in each.findings["paper"].arrays)
    found, unit = gail.findings["paper"], gail.summary["unit"]
    scores, curves = found.arrays["transfer_scores"], found.arrays["transfer_curves"]
    figure, ((during, after),) = panels(f"{gail.env}: GAIL on half of the snippets", 1, 2, (5.5, 4))
    palette = itertools.cycle([BLUE, VERMILION, GREEN])
    table, drawn, finals = [], [], []
    for column, arm in enumerate(found.facts["arms"]):
        colour = GREY if arm == "random" else next(palette)
        trained = curves[~np.isnan(scores[:, column]), column]
        steps = trained[0, :, 0] if len(trained) else np.zeros(0)
        points = [mean_interval(trained[:, point, 1]) for point in range(len(steps))]
        mean, low, high = interval_columns(points)
        known = ~np.isnan(mean)
        during.plot(steps[known], mean[known], label=arm, color=colour, marker=".")
        during.fill_between(steps, low, high, color=colour, alpha=0.12, linewidth=0)
        drawn += points
        finals.append(mean_interval(scores[:, column]))
        draw_intervals(after, [arm], finals[-1:], color=colour)
        table += [{"chosen_by": arm, "steps": int(step), **point} for step, point in zip(steps, points, strict=True)]
        table.append({"chosen_by": arm, "steps": "evaluation", **finals[-1]})
    during.set_title(f"while training, {len(scores)} retrains a line")
    during.set(xlabel="environment steps", ylabel=score_label("return while training", drawn))
    frame_the_means(during, drawn)
    during.legend(title="snippets chosen by")
    after.set(title="evaluation after training", ylabel=score_label(unit, finals), xmargin=0.3)
    return figure, as_columns(table)
