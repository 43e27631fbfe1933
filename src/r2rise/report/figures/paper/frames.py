"""Figure 2b: the best and the worst snippets, with their actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from r2rise.attribution.results import Results
from r2rise.report.figures.style import BLUE, VERMILION, Drawing, panels, stack_tables
from r2rise.report.grid import film_strip, snippet_frames
from r2rise.report.ranking import order_of, signal_name

SNIPPETS, PICTURES = 4, 5


def draw(results: Sequence[Results]) -> Drawing:
    dataset, snippets = results[0].dataset, results[0].snippets
    count = min(SNIPPETS, len(snippets) // 2)
    title = f"{results[0].env}: the best and the worst snippets"
    figure, rows = panels(title, count * len(results), 2, (9.2, 2.3) if dataset.images else (6, 1.6))
    tables = []
    for block, each in zip(np.split(rows, len(results)), results, strict=True):
        best_first = np.argsort(-order_of(each), kind="stable")
        ends = (("best", best_first[:count], BLUE), ("worst", best_first[::-1][:count], VERMILION))
        doubt = "" if each.summary["map"]["signal"] else " (no detectable signal)"
        for column, (end, chosen, colour) in zip(block.T, ends, strict=True):
            for axes, snippet in zip(column, chosen, strict=True):
                _draw_pictures(axes, each, snippet)
                where = f"episode {snippets.episode[snippet]}, frames {snippets.start[snippet]}"
                where += f" to {snippets.stop[snippet] - 1}"
                axes.set_title(f"{each.learner}, {end} by {signal_name(each)}{doubt}: {where}", loc="left", c=colour)
            columns = snippets.columns | {"score": each.findings["map"].arrays["score"]}
            tables.append({"learner": each.learner} | {k: v[chosen] for k, v in columns.items()} | {"end": end})
    return figure, stack_tables(tables)


def _draw_pictures(axes: Any, results: Results, snippet: int) -> None:
    frames = snippet_frames(results.snippets, snippet, PICTURES)
    if results.dataset.images:
        axes.imshow(film_strip(results.dataset, frames), cmap="gray", interpolation="nearest")
    else:
        axes.plot(results.dataset.observations(frames)[:, :8])
