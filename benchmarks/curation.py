"""The score after curation, for r2rise and its peers on one task. Writes results/evidence/curation-TASK.csv.

Run it in the folder where the study ran, and r2rise's own retrains are reused. Each peer gets the variant and the cut
that do best in a search by retraining. All the sets are then retrained on the same fresh seeds.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.curation_peers import Peers, Rankings
from r2rise.attribution.masks import highest, seeded_trial
from r2rise.attribution.steps import records_of
from r2rise.files import write_text
from r2rise.pipeline.experiment import Experiment
from r2rise.pipeline.jobs.retrains import retrainer_for
from r2rise.pipeline.plan import Plan
from r2rise.pipeline.study import load_study
from r2rise.seeds import stream
from r2rise.stats import mean_interval

STUDIES = Path(__file__).parents[1] / "studies"
TASKS = {
    "pusht": ("pusht.yaml", "pusht_task:PushT-v0"),
    "lander": ("evidence.yaml", "LunarLander-v3"),
    "pendulum": ("evidence.yaml", "Pendulum-v1"),
}
PERCENTS_KEPT, FINALISTS = (90, 75, 60, 40), 3


class Effort(NamedTuple):
    """Retrains of each set in the search's two heats and in the final comparison, and episodes of each retrain."""

    first_heat: int = 2
    second_heat: int = 5
    final: int = 16
    episodes: int = 30


class Choice(NamedTuple):
    variant: str
    # For each repeat, the snippets to keep.
    mask: Callable[[int], np.ndarray]
    seconds: float = 0


def finished(task: str, demos: str | None) -> Experiment:
    file, env = TASKS[task]
    given = {"demos": demos} if demos else {}
    plan = Plan(load_study([STUDIES / file], given))
    experiment = next(each for each in plan.experiments if each.source.env == env)
    command = [sys.executable, "-m", "r2rise", "run", plan.folder / experiment.name / "summary.json"]
    command += ["--configfile", STUDIES / file, *(["--config", f"demos={demos}"] if demos else [])]
    subprocess.run(command, check=True)
    return experiment


class Comparison:
    def __init__(self, experiment: Experiment, effort: Effort) -> None:
        self.experiment, self.effort, self.retrainer = experiment, effort, retrainer_for(experiment)

    def table(self, peer_seconds: float) -> pd.DataFrame:
        ours, count = self._ours(), len(self.experiment.snippets)
        peers = Peers(self.retrainer, min(peer_seconds, ours.seconds))
        methods: dict[str, Callable[[], Rankings]] = {
            "CUPID": peers.cupid,
            "Demo-SCORE": peers.demo_score,
            "DemInf": peers.deminf,
            "smoothness": peers.smoothness,
            "shortest first": peers.shortest_first,
        }
        choices = {"all the data": Choice("", _always(np.ones(count, bool))), "r2rise": ours}
        for name, rank in methods.items():
            started = time.process_time()
            rankings = rank().items()
            cuts = [
                Choice(variant, _always(highest(order, kept))) for variant, order in rankings for kept in PERCENTS_KEPT
            ]
            choices[name] = self._best(cuts)._replace(seconds=time.process_time() - started)
            print(f"{name}: {choices[name].variant}, in {choices[name].seconds:.0f} s", flush=True)
        started = time.process_time()
        subsets = [Choice("snippets", partial(_random_set, count, kept)) for kept in PERCENTS_KEPT]
        choices["random"] = self._best(subsets)._replace(seconds=time.process_time() - started)

        first = self.effort.first_heat + self.effort.second_heat
        scores = self._scores(list(choices.values()), range(first, first + self.effort.final), 2 * self.effort.episodes)
        rows = []
        for (name, choice), own in zip(choices.items(), scores, strict=True):
            row: dict[str, Any] = {"method": name, "variant": choice.variant, "kept": choice.mask(0).mean()}
            row |= {"seconds": round(choice.seconds), "score": own.mean()}
            for column, gains in (("gain", own - scores[0]), ("r2rise_lead", scores[1] - own)):
                interval = mean_interval(gains)
                row |= {column: interval["mean"], f"{column}_low": interval["low"], f"{column}_high": interval["high"]}
            rows.append(row)
        return pd.DataFrame(rows).round(3)

    def _ours(self) -> Choice:
        """What the study published, and the time of all its retrains but the curves'."""
        experiment, design = self.experiment, self.experiment.design
        keep = experiment.finding(design.reductions["curation"]).arrays["keep"]
        seconds = sum(records_of(experiment, b).seconds.sum() for b in design.batches if b.stage != "curves")
        return Choice(experiment.finding(design.reductions["ranking"]).facts["signal_name"], _always(keep), seconds)

    def _best(self, choices: list[Choice]) -> Choice:
        first, second, _, episodes = self.effort
        scores = self._scores(choices, range(first), episodes)
        finalists = np.argsort(-scores.mean(axis=1))[:FINALISTS]
        later = self._scores([choices[i] for i in finalists], range(first, first + second), episodes)
        return choices[finalists[np.hstack([scores[finalists], later]).mean(axis=1).argmax()]]

    def _scores(self, choices: Sequence[Choice], repeats: range, episodes: int) -> np.ndarray:
        """(choices, repeats). A repeat has its own seeds, which no study uses."""
        trials = [seeded_trial(each.mask(i), ("beside the field", i), episodes) for each in choices for i in repeats]
        stack = self.experiment.recipe.stack
        records = [self.retrainer.retrain(trials[first : first + stack]) for first in range(0, len(trials), stack)]
        if failures := [failure for each in records for failure in each.failure if failure]:
            sys.exit(f"a retrain failed, so the comparison would be unfair: {failures[0]}")
        return np.concatenate([each.scores for each in records]).reshape(len(choices), -1)


def _always(mask: np.ndarray) -> Callable[[int], np.ndarray]:
    return lambda repeat: mask


def _random_set(snippets: int, percent_kept: int, repeat: int) -> np.ndarray:
    return highest(stream("random peer", repeat).random(snippets), percent_kept)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("--demos", help="a local copy of Push-T")
    parser.add_argument(
        "--seconds",
        type=float,
        default=np.inf,
        help="the most that CUPID and Demo-SCORE may spend on ranking (default: as long as r2rise took)",
    )
    options = parser.parse_args()
    table = Comparison(finished(options.task, options.demos), Effort()).table(options.seconds)
    write_text(Path("results", "evidence", f"curation-{options.task}.csv"), table.to_csv(index=False))
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
