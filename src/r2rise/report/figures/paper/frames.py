"""Figure 2b: the best and the worst snippets, with their actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from r2rise.attribution.results import Results
from r2rise.report import traces
from r2rise.report.figures.style import BLUE, VERMILION, Drawing, panels, stack_tables
from r2rise.report.films import camera_pictures
from r2rise.report.grid import snippet_frames
from r2rise.report.ranking import order_of, ranker, signal_name

SNIPPETS, PICTURES, MOST_STEPS, DIMENSIONS = 4, 5, 200, 8


def draw(results: Sequence[Results]) -> Drawing:
    dataset, snippets = results[0].dataset, results[0].snippets
    count = min(SNIPPETS, len(snippets) // 2, len(dataset.episode_ends))
    title = f"{results[0].env}: the best and the worst snippets, each from another episode"
    figure, rows = panels(title, count * len(results), 2, (9.2, 2.3) if dataset.images else (6.5, 2.2))
    tables = []
    for block, each in zip(np.split(rows, len(results)), results, strict=True):
        best_first = np.argsort(-order_of(each), kind="stable")
        ends = (("best", best_first, BLUE), ("worst", best_first[::-1], VERMILION))
        doubt = "" if each.summary["map"]["signal"] else " (no detectable signal)"
        for column, (end, order, colour) in zip(block.T, ends, strict=True):
            # Neighbours are alike, and would fill the figure with one moment.
            chosen = order[np.sort(np.unique(snippets.episode[order], return_index=True)[1])[:count]]
            for axes, snippet in zip(column, chosen, strict=True):
                (_draw_pictures if dataset.images else _draw_traces)(axes, each, snippet)
                where = f"episode {snippets.episode[snippet]}, frames {snippets.start[snippet]}"
                where += f" to {snippets.stop[snippet] - 1}"
                axes.set_title(f"{ranker(each)}, {end} by {signal_name(each)}{doubt}: {where}", loc="left", c=colour)
            columns = snippets.columns | {"score": each.findings["map"].arrays["score"]}
            tables.append({"learner": each.learner} | {k: v[chosen] for k, v in columns.items()} | {"end": end})
    if not dataset.images:
        figure.legend(handles=rows[0, 0].child_axes[0].lines, loc="outside lower center", ncols=DIMENSIONS)
    return figure, stack_tables(tables)


def _draw_pictures(axes: Any, results: Results, snippet: int) -> None:
    """A few of its frames, unsmoothed, each with the action that was taken there."""
    dataset, snippets = results.dataset, results.snippets
    steps = np.unique(np.linspace(0, snippets.lengths[snippet] - 1, PICTURES).round().astype(int))
    frames = snippets.first[snippet] + steps
    pictures = camera_pictures(dataset, frames)
    if (pictures == pictures[..., :1]).all():
        # On a grey game screen the ball is a dim speck.
        pictures = (255 * np.sqrt(pictures / max(pictures.max(), 1))).astype(np.uint8)
    gutter = 1 + pictures.shape[2] // 40
    width = pictures.shape[2] + gutter
    strip = np.hstack(list(np.pad(pictures, [(0, 0), (0, 0), (0, gutter), (0, 0)], constant_values=255)))
    axes.imshow(strip, interpolation="none")
    names = traces.choices(dataset)
    taken = [
        names[a] if names else ", ".join(f"{v:.2g}" for v in a[:3]) + "…" * (len(a) > 3)
        for a in dataset.actions[frames]
    ]
    labels = [f"{snippets.start[snippet] + step}: {action}" for step, action in zip(steps, taken, strict=True)]
    axes.set_xticks(width * (np.arange(len(frames)) + 0.5), labels, color="black")
    axes.set(yticks=[], xlim=(-0.5, PICTURES * width), frame_on=False)
    axes.tick_params(length=0)
    axes.grid(False)


def _draw_traces(axes: Any, results: Results, snippet: int) -> None:
    """The state, in standard deviations so that its dimensions share a scale, and the actions below it."""
    dataset, snippets = results.dataset, results.snippets
    assert dataset.state is not None
    frames = snippet_frames(snippets, snippet, MOST_STEPS)
    steps, state = frames - snippets.first[snippet] + snippets.start[snippet], dataset.state[:, :DIMENSIONS]
    standard = (state[frames] - state.mean(axis=0)) / np.maximum(state.std(axis=0), 1e-12)
    above, below = axes.inset_axes((0, 0.45, 1, 0.55)), axes.inset_axes((0, 0, 1, 0.38))
    axes.set_axis_off()
    above.plot(steps, standard, marker=".", label=traces.state_names(dataset)[:DIMENSIONS])
    above.set(ylabel="state (s.d.)", xticklabels=[])
    actions = dataset.actions[frames].reshape(len(frames), -1)[:, :DIMENSIONS]
    if names := traces.choices(dataset):
        below.plot(steps, actions, "s", color="black", markersize=4)
        below.set_yticks(np.unique(actions), [names[action] for action in np.unique(actions)])
        below.margins(y=0.3)
    else:
        below.plot(steps, actions, marker=".")
        below.set_ylabel("action")
    for part in (above, below):
        part.xaxis.get_major_locator().set_params(integer=True)
