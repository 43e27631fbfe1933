"""Figure 3: ten policies from ten masks, and the control that the paper lacks, ten retrains on one mask."""

from collections.abc import Sequence

import numpy as np

from r2rise.attribution.results import Results
from r2rise.report.figures.style import BLUE, GREY, Drawing, panels, stack_tables
from r2rise.stats import describe, spread_ratio


def draw(results: Sequence[Results]) -> Drawing:
    title = f"{results[0].env}: do masks differ more than retrains do?"
    figure, rows = panels(title, len(results), 2, (5.4, 3.4), sharey="row")
    tables = []
    for row, each in zip(rows, results, strict=True):
        ten_masks, one_mask = np.split(each.findings["paper"].arrays["segments_returns"], 2)
        ratio = describe(spread_ratio(ten_masks.mean(axis=1), one_mask.mean(axis=1)))
        groups = (("ten masks", ten_masks, BLUE, f"\nratio to one mask's: {ratio}"), ("one mask", one_mask, GREY, ""))
        for axes, (group, returns, colour, note) in zip(row, groups, strict=True):
            retrain, mean, deviation = range(1, len(returns) + 1), returns.mean(axis=1), returns.std(axis=1)
            axes.bar(retrain, mean, yerr=deviation, color=colour, capsize=2)
            axes.set_title(f"{each.learner}, {group}: policies' means have s.d. {np.nanstd(mean, ddof=1):.3g}{note}")
            axes.set(xlabel="retrain", ylabel=f"{each.summary['unit']} (s.d. over episodes)", xticks=retrain)
            tables.append({"learner": each.learner, "group": group, "retrain": retrain, "mean": mean, "sd": deviation})
    return figure, stack_tables(tables)
