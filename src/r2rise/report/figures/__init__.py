"""The figures of one environment. Each is a function of its learners' results that gives a picture and a table.

A new figure is a function and a line in FIGURES. Matplotlib is imported only when one is drawn.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from r2rise.attribution.results import Results
from r2rise.attribution.steps import Reduction, Table
from r2rise.files import atomic
from r2rise.report.figures import importance, retraining
from r2rise.report.figures.paper import deviation, frames, segments, transfer
from r2rise.report.figures.style import STYLE, Drawing


@dataclasses.dataclass(frozen=True)
class Outline:
    """What is known of an environment's study before it runs."""

    # Each learner's reductions, by name.
    reductions: Mapping[str, Mapping[str, Reduction]]
    paper_figures: bool
    images: bool

    def learners_with(self, finding: str) -> list[str]:
        return [learner for learner, reductions in self.reductions.items() if finding in reductions]

    @property
    def by_groups(self) -> bool:
        """Whether masks remove whole groups, which leaves no map of snippets."""
        return any("groups.csv" in step.tables for steps in self.reductions.values() for step in steps.values())


@dataclasses.dataclass(frozen=True)
class FigureKind:
    function: Callable[[Sequence[Results]], Drawing]
    # The findings that it reads. It shows the learners that have the first.
    findings: tuple[str, ...]
    wanted: Callable[[Outline], bool] = lambda outline: True


RANKED = ("map", "ranking", "summary")
FIGURES = {
    "maps": FigureKind(importance.maps, RANKED, lambda study: not study.by_groups),
    "groups": FigureKind(importance.groups, ("map", "summary"), lambda study: study.by_groups),
    "curves": FigureKind(retraining.curves, ("curves", "summary")),
    "curation": FigureKind(retraining.curation, ("curation", "summary")),
    "frames": FigureKind(
        frames.draw, RANKED, lambda study: (study.paper_figures or study.images) and not study.by_groups
    ),
    "segments": FigureKind(segments.draw, ("paper", "summary")),
    "deviation": FigureKind(
        deviation.draw,
        ("map",),
        lambda study: study.paper_figures and len(study.reductions) > 1 and not study.by_groups,
    ),
    "transfer": FigureKind(transfer.draw, ("paper", "summary"), lambda study: "gail" in study.learners_with("paper")),
}


def figures_for(outline: Outline) -> list[str]:
    """The names of the figures that a study draws."""
    return [name for name, kind in FIGURES.items() if outline.learners_with(kind.findings[0]) and kind.wanted(outline)]


def draw(name: str, results: Sequence[Results]) -> Drawing:
    """A figure and the table behind it, from the results of one environment's learners."""
    import matplotlib

    kind = FIGURES[name]
    with matplotlib.rc_context(STYLE):
        return kind.function([each for each in results if kind.findings[0] in each.findings])


def write_figure(path: Path, name: str, results: Sequence[Results]) -> Table:
    """Save a figure as a PNG, and give back its table."""
    import matplotlib

    figure, table = draw(name, results)
    # Ticks are made when a figure is saved, and take the style that holds then.
    with atomic(path) as draft, matplotlib.rc_context(STYLE):
        figure.savefig(draft, dpi=120)
    return table
