"""r2rise estimate: what a study will cost, from `retrain_seconds` or else by timing a retrain."""

import argparse
import resource
import sys
import time
from typing import TYPE_CHECKING

from r2rise.cli.run import add_study_arguments, study_of
from r2rise.errors import InputError
from r2rise.pipeline.jobs.environment import available_cores, claim_gpu, limit_threads

if TYPE_CHECKING:
    from r2rise.pipeline.experiment import Experiment
    from r2rise.pipeline.plan import Plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser)
    parser.add_argument("--cores", type=int, help="cores that the study will have (default: all here)")


def run(options: argparse.Namespace) -> None:
    limit_threads()
    from r2rise.pipeline.plan import Plan

    with study_of(options) as study:
        _estimate(Plan(study), max(1, options.cores or available_cores()))


def _estimate(plan: "Plan", cores: int) -> None:
    from r2rise.pipeline import local
    from r2rise.pipeline.progress import duration
    from r2rise.pipeline.schedule import STARTUP_SECONDS, Schedule
    from r2rise.pipeline.shards import Workers

    schedule = Schedule(plan, Workers(cores))
    if schedule.missing(demos := [source.demos for source in plan.sources]):
        print("Preparing the demonstrations first; the study will reuse them.", flush=True)
        local.make(plan, demos, available_cores(), quiet=not sys.stderr.isatty())
    seconds = disk = 0.0
    for experiment in plan.experiments:
        print(f"{experiment.source.env}, {experiment.learner}: {experiment.design.description}")
    batches = dict.fromkeys(node for experiment in plan.experiments for node in experiment.batches)
    # A stand-in is timed apart from the learner that it stands in for.
    for experiment in (each for source in plan.sources for each in source.trained.values()):
        own = [node for node in batches if node.experiment is experiment]
        jobs = [job for job in schedule.jobs(own) if not job.is_done()]
        left = sum(job.retrains for job in jobs)
        if not left:
            continue
        timed = not (experiment.stated_seconds or experiment.is_command)
        with claim_gpu(plan.config.device if experiment.recipe.uses_gpu else "cpu", plan.cache / "gpus"):
            training, episode = _time_a_retrain(experiment, own[0].batch.episodes) if timed else (0, 0)
        episodes = sum(node.batch.episodes * job.retrains for node in own for job in jobs if job.node is node)
        work = training * left + episode * episodes if timed else sum(job.node.seconds * job.retrains for job in jobs)
        print(f"{experiment.source.env}, {experiment.learner}: {work / left:.2f} s a retrain, {left:,} retrains to do")
        seconds += work + STARTUP_SECONDS * len(jobs)
        disk += left * len(experiment.snippets) * (4 + 1 / 8) + episodes * 13
    shared = max(sum(path.stat().st_size for path in node.outputs if path.suffix == ".bin") for node in demos)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"\ntime    {duration(seconds / cores)} on {cores} cores ({seconds / 3600:.2f} core-hours)")
    print(f"memory  {memory / 1e9:.1f} GB a job, of which up to {shared / 1e9:.1f} GB is shared between jobs")
    print(f"disk    {disk / 1e6:,.0f} MB more")


def _time_a_retrain(experiment: "Experiment", episodes: int) -> tuple[float, float]:
    """Seconds for a policy apart from its episodes, and for each of those, on a stack of random halves."""
    from r2rise.attribution.masks import random_mask
    from r2rise.attribution.records import Trial
    from r2rise.pipeline.jobs.retrains import retrainer_for

    retrainer, count = retrainer_for(experiment), experiment.recipe.stack
    episodes = max(1, episodes)
    masks = (random_mask(len(experiment.snippets), 50, 0, i) for i in range(count))
    trials = [Trial(mask, ("estimate", i), tuple(range(episodes))) for i, mask in enumerate(masks)]
    started = time.perf_counter()
    records = retrainer.retrain(trials)
    each = (time.perf_counter() - started) / count
    if not records.succeeded.any():
        raise InputError(f"{experiment.learner} failed on {experiment.source.env}: {records.failure[0]}")
    evaluation = float(records.seconds[:, 1].mean())
    return each - evaluation, evaluation / episodes
