"""Jobs that turn retrain records into tables."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from r2rise import archive
from r2rise.files import write_json
from r2rise.pipeline import curation, importance
from r2rise.pipeline.graph import Step
from r2rise.pipeline.jobs.prepare import open_demos
from r2rise.pipeline.plan import Experiment
from r2rise.pipeline.tables import as_columns, write_table
from r2rise.pipeline.trials import blocks_of, curve_points, records_of
from r2rise.pipeline.verdict import judge_map
from r2rise.stats import mean_interval, ranks

SUMMARY_VERSION = 1


def fit_map(step: Step, part: str, threads: int) -> None:
    experiment: Experiment = step.owner
    frames, snippets = open_demos(experiment.source)
    blocks = ((b.options["level"], block) for b in step.batches for block in blocks_of(b, frames, importance.BLOCK))
    found = importance.fit_map(blocks, snippets.lengths, experiment.config.estimator)
    importance.write_tables(step.node.folder, found, frames, snippets)
    found.save(step.node / "map.npz")


def tabulate_curves(step: Step, part: str, threads: int) -> None:
    frames, _ = open_demos(step.owner.source)
    rows, lines = [], defaultdict(list)
    for batch in step.batches:
        points = curve_points(batch)
        for (share, line), scores in zip(
            points, records_of(batch, frames).scores.reshape(-1, len(points)).T, strict=True
        ):
            lines[line].append(scores)
            failed = int(np.isnan(scores).sum())
            rows.append(
                {
                    "line": line,
                    "percent_kept": share,
                    **mean_interval(scores),
                    "retrains": len(scores),
                    "failed": failed,
                }
            )
    rows.sort(key=lambda row: (row["line"], row["percent_kept"]))
    write_table(step.node / "curves.csv", as_columns(rows))
    # A repeat's retrains share their seeds, so the repeat is the independent unit.
    leads = {line: mean_interval(np.subtract(lines["most"], lines[line]).mean(axis=0)) for line in ("least", "random")}
    archive.save(step.node / "curves.npz", {"rows": rows, "lead_of_most": leads})


def judge_curation(step: Step, part: str, threads: int) -> None:
    frames, snippets = open_demos(step.owner.source)
    *rounds, check = (records_of(batch, frames) for batch in step.batches)
    keep, facts = curation.judge(rounds, check)
    write_table(step.node / "curated.csv", snippets.columns | {"keep": keep})
    archive.save(step.node / "curation.npz", facts, keep=keep, scores=check.scores.reshape(-1, len(curation.ARMS)))


def write_summary(step: Step, part: str, threads: int) -> None:
    experiment: Experiment = step.owner
    source, control = experiment.source, experiment.one_mask
    frames, snippets = open_demos(source)
    found = importance.Map.load(experiment.map / "map.npz")
    random_play = archive.load(source.random_play / "returns.npz")[1]["returns"]
    one_mask = records_of(control, frames).scores if control.count else np.zeros(0)
    episodes = len(frames.episode_ends)
    summary = {
        "format_version": SUMMARY_VERSION,
        "env": source.env,
        "learner": experiment.learner,
        "demos": {
            "episodes": episodes,
            "frames": len(frames),
            "snippets": len(snippets),
            "mean_return": None if frames.rewards is None else float(frames.rewards.sum() / episodes),
            "store": str(source.demos / "demos.zarr"),
        },
        "map": judge_map(found, snippets, random_play, one_mask, control.options["level"]),
        "planted": None if frames.planted is None else _planted(found.score, frames.planted[snippets.first]),
        "curation": archive.load(experiment.curation / "curation.npz")[0] if experiment.curation_batches else None,
    }
    write_json(step.node / "summary.json", summary)
    archive.save(step.node / "summary.npz", summary)


def export_curated(step: Step, part: str, threads: int) -> None:
    from r2rise.data import export
    from r2rise.data.store import Episode, read_store
    from r2rise.environments import make_simulator
    from r2rise.errors import DamagedCacheError, InputError
    from r2rise.pipeline.graph import EXPORT_NAMES

    experiment: Experiment = step.owner
    source, kind = experiment.source, step.node.settings["format"]
    _, snippets = open_demos(source)
    keep = np.repeat(archive.load(experiment.curation / "curation.npz")[1]["keep"], snippets.lengths)
    store = source.demos / "demos.zarr"

    def runs() -> Iterator[Episode]:
        try:
            yield from export.kept_runs(read_store(store), keep)
        except (InputError, ValueError, RuntimeError, KeyError, FileNotFoundError) as error:
            raise DamagedCacheError(store, error) from error

    export.write(
        kind, step.node / EXPORT_NAMES[kind], runs(), int(keep.sum()), make_simulator(source.task), source.task
    )


def _planted(score: np.ndarray, planted: np.ndarray) -> dict[str, float | None]:
    """AUROC: the chance that a planted snippet scores below one of the expert's."""
    count, others = int(planted.sum()), int((~planted).sum())
    below = ranks(-score)[planted].sum() - count * (count + 1) / 2
    return {"snippets": count, "auroc": float(below / count / others) if count and others else None}
