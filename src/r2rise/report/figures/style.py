"""What all figures share."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from r2rise.stats import Interval

Table = dict[str, Any]
# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, VERMILION, GREY, GREEN = "#0072b2", "#d55e00", "#777777", "#009e73"


def panels(title: str, rows: int, columns: int, size: tuple[float, float], **options: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(size[0] * columns, size[1] * rows + 0.4), layout="constrained")
    figure.suptitle(title, fontweight="bold")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def draw_intervals(axes: Any, x: Any, intervals: list[Interval], **style: Any) -> None:
    mean, low, high = (np.array([each[key] for each in intervals], float) for key in ("mean", "low", "high"))  # type: ignore[literal-required]
    axes.errorbar(x, mean, [mean - low, high - mean], **{"marker": "o", "markersize": 4, "capsize": 2} | style)


def stack_tables(tables: list[Table]) -> Table:
    """Rows of several tables with the same columns; a single value stands for a whole column."""
    wide = [dict(zip(table, np.broadcast_arrays(*table.values()), strict=True)) for table in tables]
    return {name: np.concatenate([np.atleast_1d(table[name]) for table in wide]) for name in wide[0]}


def frame_the_means(axes: Any, intervals: list[Interval]) -> None:
    """With few repeats, one wide interval would flatten the lines; it runs off the axes instead."""
    means = np.array([each["mean"] for each in intervals if each["mean"] is not None])
    if len(means) and (spread := np.ptp(means)):
        axes.set_ylim(np.clip(axes.get_ylim(), means.min() - spread / 2, means.max() + spread / 2))
