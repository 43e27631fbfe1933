"""LDS against the number of masks, for each estimator and two outside peers. Writes results/evidence/.

LDS is the rank correlation between a map's summed scores and the returns of 400 masks that it never saw.
"""

import contextlib
import itertools
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
import yaml

from benchmarks.attribution_peers import msr_banzhaf, performance_influence
from benchmarks.harness import CORES, ROOT, random_batches, run, study
from r2rise.attribution.estimators import ESTIMATORS
from r2rise.attribution.importance import fit_map
from r2rise.attribution.records import Records
from r2rise.attribution.steps import records_of
from r2rise.files import write_text
from r2rise.pipeline.experiment import Experiment
from r2rise.pipeline.jobs.retrains import retrainer_for
from r2rise.stats import rank_correlation

COUNTS = (25, 50, 100, 200, 400, 800)
# The gradient peer runs at whichever of these does best on the unseen masks, which flatters it.
DAMPINGS = (1e-5, 1e-3, 0.1, 10)
STUDY, OUTPUT = ROOT / "studies" / "evidence.yaml", ROOT / "results" / "evidence"
# It is kept, so that a second run reuses the retrains.
WORK = ROOT / "results" / "evidence-retrains"
UNSEEN = {"masks": 400, "seeds": [1]}


def retrained(**changes: Any) -> list[Experiment]:
    """The study's experiments, with their random masks retrained."""
    plan = study(**yaml.safe_load(STUDY.read_text()) | {"episodes": 20, "device": "cpu"} | changes)
    run(*(path for experiment in plan.experiments for path in experiment.findings["map"].outputs))
    return plan.experiments


def random_masks(experiment: Experiment) -> Records:
    return records_of(experiment, random_batches(experiment)[0].batch)


def lds(scores: np.ndarray, truth: Records) -> float:
    return rank_correlation(truth.masks @ (scores - scores.mean()), truth.scores)


def compare(fitted: Experiment, unseen: Experiment) -> list[dict[str, Any]]:
    retrainer, records, truth = retrainer_for(fitted), random_masks(fitted), random_masks(unseen)
    seconds_a_mask, rows = records.seconds.sum() / len(records), []

    def add(method: str, count: int, scores: np.ndarray) -> None:
        rows.append(
            {
                "task": fitted.source.env,
                "method": method,
                "masks": count,
                "seconds": count * seconds_a_mask,
                "lds": lds(scores, truth),
            }
        )

    for count, part in _disjoint_parts(records):
        for name in ESTIMATORS:
            add(name, count, fit_map(lambda part=part: [(50, part)], retrainer.snippets.lengths, name).arrays["score"])
        add("pyDVL MSR Banzhaf", count, msr_banzhaf(part))

    def trial(damping: float) -> float:
        return lds(next(itertools.islice(performance_influence(retrainer, damping), 2, None))[1], truth)

    damping = max(DAMPINGS, key=trial)
    ensemble, spent = performance_influence(retrainer, damping), 0.0
    for count in COUNTS:
        while spent < count * seconds_a_mask:
            spent, scores = next(ensemble)
        add("CUPID (dattri TRAK)", count, scores)
    print(f"{fitted.source.env}: the gradient peer's damping is {damping}")
    return rows


def _disjoint_parts(records: Records) -> Iterator[tuple[int, Records]]:
    for count in COUNTS:
        for first in range(0, len(records), count)[:8]:
            yield count, records[first : first + count]


def main() -> None:
    experiments = retrained(), retrained(**UNSEEN)
    with ProcessPoolExecutor(CORES) as pool:
        table = pd.DataFrame([row for rows in pool.map(compare, *experiments) for row in rows])

    sns.set_theme("paper", "whitegrid", "colorblind")
    style = {"hue": "method", "style": "method", "markers": True, "errorbar": "sd", "height": 3.6, "aspect": 1.2}
    grid = sns.relplot(table, x="masks", y="lds", col="task", kind="line", **style)
    grid.set(
        xscale="log",
        xticks=COUNTS,
        xticklabels=COUNTS,
        xlabel="masks, or the time that they take",
        ylabel="LDS (mean and s.d.)",
    )
    for axes in grid.axes.flat:
        axes.minorticks_off()
    means = table.groupby(["task", "method", "masks"]).agg(
        seconds=("seconds", "mean"), lds=("lds", "mean"), maps=("lds", "size")
    )
    write_text(OUTPUT / "lds.csv", means.round(3).to_csv())
    grid.set_titles("{col_name}").savefig(OUTPUT / "lds.png", dpi=120)
    print(means["lds"].unstack().round(2))


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(WORK):
        main()
