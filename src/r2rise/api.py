"""r2rise.explain: a study from Python. It runs the workflow's own jobs, so it gives the same numbers."""

import dataclasses
import io
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from r2rise.config.study_file import nested, read_config
from r2rise.errors import InputError
from r2rise.pipeline import local
from r2rise.pipeline.experiment import Experiment
from r2rise.pipeline.in_memory import Handover
from r2rise.pipeline.jobs.environment import available_cores
from r2rise.pipeline.jobs.findings import data_frame
from r2rise.pipeline.layout import CACHE
from r2rise.pipeline.plan import Plan
from r2rise.pipeline.progress import verdicts
from r2rise.pipeline.publish import publish
from r2rise.pipeline.study import check_study

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def explain(
    demos: Any = None,
    env: Any = None,
    *,
    learner: Any = None,
    cores: int | None = None,
    directory: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **settings: Any,
) -> "Explanation":
    """Score the snippets of some demonstrations by retraining, and look for a better subset.

    `demos` is a path, a list of paths or episodes in memory. `env` is a Gymnasium id, or a function that makes an
    environment. `learner` is a built-in learner's name, or your own class. Other keywords are a study file's keys,
    and a function or class can stand wherever those take an import path. With a `directory`, retrains are cached
    under its results/ for later calls.
    """
    if learner is not None and "learners" in settings:
        raise InputError("give learner or learners, not both.")
    if demos is None and env is None:
        raise InputError("give demonstrations and their environment, as in explain('demos.npz', env='CartPole-v1').")
    named = {"demos": demos, "env": env, "learners": learner}
    scratch = tempfile.TemporaryDirectory(prefix="r2rise-")
    with Handover(Path(scratch.name)) as handover:
        given = handover.settings(nested({key: value for key, value in named.items() if value is not None} | settings))
        cache = Path(directory or scratch.name).absolute() / CACHE
        folders = [handover.folder, *map(Path, sys.path), Path.cwd()]
        plan = Plan(check_study(read_config([], given), folders, cache, handover.prelude))
    runner = _Runner(plan, max(1, cores or available_cores()), not progress, scratch)
    local.make(
        plan, [node for each in plan.experiments for node in each.findings.values()], runner.cores, quiet=runner.quiet
    )
    return Explanation(plan.experiments[0], runner)


@dataclasses.dataclass
class _Runner:
    plan: Plan
    cores: int
    quiet: bool
    # It lasts as long as any result that reads from it.
    scratch: tempfile.TemporaryDirectory[str]


class Explanation:
    """One learner's results. In a study of several it is the first's, and `result["gail"]` gives another's."""

    def __init__(self, experiment: Experiment, runner: _Runner) -> None:
        self._experiment, self._runner = experiment, runner
        results = experiment.results(experiment.findings.values())
        self.summary: dict[str, Any] = results.summary

        def table(name: str) -> "pd.DataFrame | None":
            return None if (found := results.table(f"{name}.csv")) is None else data_frame(found)

        # As the CSV files of these names, or None where the study makes no such file.
        self.importance, self.episodes, self.ranking = table("importance"), table("episodes"), table("ranking")
        self.curated, self.curves, self.groups = table("curated"), table("curves"), table("groups")

    def __getitem__(self, which: Any) -> "Explanation":
        """By learner, or by (env, learner). A class or a function goes by itself, or by its name."""
        env, learner = which if isinstance(which, tuple) else (self._experiment.source.env, which)
        known = {(each.source.env, each.learner): each for each in self._runner.plan.experiments}
        found = [each for key, each in known.items() if _is_called(key[0], env) and _is_called(key[1], learner)]
        if len(found) != 1:
            raise KeyError(f"{which!r} does not name one of {list(known)}")
        return Explanation(found[0], self._runner)

    def __repr__(self) -> str:
        return "\n".join([f"{self.summary['env']}, {self.summary['learner']}", *verdicts(self.summary)])

    def plot(self, figure: str = "maps") -> "Figure":
        """One of the study's figures, such as maps, curves or curation."""
        from r2rise.report.figures import draw

        source = self._experiment.source
        if figure not in source.figures:
            raise InputError(f"this study has no figure {figure!r}. Use one of {', '.join(source.figures)}.")
        drawn, _ = draw(figure, source.results(source.figures[figure].parents))

        def png() -> bytes:
            drawn.savefig(stream := io.BytesIO(), format="png", dpi=120)
            return stream.getvalue()

        # A notebook shows it even if pyplot has never been imported.
        vars(drawn)["_repr_png_"] = png
        return drawn

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write all that `r2rise run` publishes. One learner's files go straight into the folder."""
        plan, path = self._runner.plan, Path(folder).expanduser()
        local.make(plan, [node for node, _ in plan.published.values()], self._runner.cores, quiet=self._runner.quiet)
        edition = plan.edition
        if len(plan.experiments) == 1:
            edition = dataclasses.replace(edition, sources=_flat(edition.sources, self._experiment))
        for note in publish(path, edition):
            print(note, file=sys.stderr)
        return path


def _is_called(import_path: str, wanted: Any) -> bool:
    return getattr(wanted, "__name__", wanted) in (import_path, import_path.partition(":")[2])


def _flat(sources: Mapping[str, Path], only: Experiment) -> dict[str, Path]:
    return {name.removeprefix(f"{only.name}/").removeprefix(f"{only.source.name}/"): sources[name] for name in sources}
