"""What all figures share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from r2rise.attribution.steps import Table
from r2rise.data.snippets import Snippets
from r2rise.report.grid import snippet_grid

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Drawing = tuple["Figure", Table]
# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, VERMILION, GREY, GREEN = "#0072b2", "#d55e00", "#777777", "#009e73"
STYLE: dict[Any, Any] = {
    # Otherwise a $ in a name would start a formula.
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.edgecolor": "0.75",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "xtick.color": "0.35",
    "ytick.color": "0.35",
    "legend.frameon": False,
}


def panels(title: str, rows: int, columns: int, size: tuple[float, float], **options: Any) -> tuple["Figure", Any]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(size[0] * columns, size[1] * rows + 0.4), layout="constrained")
    figure.suptitle(title, fontweight="bold")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def interval_columns(intervals: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """Rows of mean, low and high, with NaN for what is unknown."""
    return np.array([[each[key] for each in intervals] for key in ("mean", "low", "high")], float)


def draw_intervals(axes: Any, x: Any, intervals: Sequence[Mapping[str, Any]], **style: Any) -> None:
    mean, low, high = interval_columns(intervals)
    axes.errorbar(x, mean, [mean - low, high - mean], **{"marker": "o", "markersize": 4, "capsize": 2} | style)


def score_label(unit: str, intervals: Sequence[Mapping[str, Any]]) -> str:
    return f"{unit} (95% interval)" if any(each["low"] is not None for each in intervals) else unit


def frame_the_means(axes: Any, intervals: Sequence[Mapping[str, Any]]) -> None:
    """With few repeats, one wide interval would flatten the lines; it runs off the axes instead."""
    means = np.array([each["mean"] for each in intervals if each["mean"] is not None])
    if len(means) and (spread := np.ptp(means)):
        axes.set_ylim(np.clip(axes.get_ylim(), means.min() - spread / 2, means.max() + spread / 2))


def heatmap(axes: Any, values: np.ndarray, snippets: Snippets, **style: Any) -> Any:
    """A value for each snippet, in a row for each episode."""
    grid = snippet_grid(snippets)
    whole_episodes = grid.shape[1] == 1
    extent = (0, 1 if whole_episodes else grid.shape[1] * snippets.lengths.max(), len(grid) - 0.5, -0.5)
    cells = np.where(grid < 0, np.nan, values[grid])
    image = axes.imshow(cells, aspect="auto", extent=extent, interpolation="nearest", **style)
    axes.set(xlabel="frame", ylabel="episode", facecolor="0.85")
    if whole_episodes:
        axes.set(xlabel="the whole episode", xticks=[])
    axes.grid(False)
    axes.yaxis.get_major_locator().set_params(integer=True)
    episode_of_row = snippets.episode[grid[:, 0]]
    axes.yaxis.set_major_formatter(lambda row, _: str(episode_of_row[int(np.clip(row, 0, len(grid) - 1))]))
    return image


def stack_tables(tables: list[Table]) -> Table:
    """Rows of several tables with the same columns; a single value stands for a whole column."""
    wide = [dict(zip(table, np.broadcast_arrays(*table.values()), strict=True)) for table in tables]
    return {name: np.concatenate([np.atleast_1d(table[name]) for table in wide]) for name in wide[0]}


def as_columns(rows: list[dict[str, Any]]) -> Table:
    return {name: [row[name] for row in rows] for name in rows[0]}
