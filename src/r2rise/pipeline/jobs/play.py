"""Jobs that train and play policies."""

import logging
import sys

import numpy as np

from r2rise import archive
from r2rise.attribution.records import Records
from r2rise.attribution.retrain import Retrainer
from r2rise.environments import make_simulator
from r2rise.learners import make_learner
from r2rise.learners.interface import OnePolicy, Problem
from r2rise.pipeline import shards
from r2rise.pipeline.graph import Step
from r2rise.pipeline.jobs.prepare import open_demos
from r2rise.pipeline.plan import Batch, Experiment, Source
from r2rise.pipeline.trials import trials_of
from r2rise.scoring.simulated import evaluate
from r2rise.seeds import seed_for


def retrainer_for(experiment: Experiment, threads: int) -> Retrainer:
    source = experiment.source
    frames, snippets = open_demos(source)
    simulator = make_simulator(source.evaluation_task, threads)
    problem = Problem(frames, source.evaluation_task, simulator, source.expert_file)
    learner = make_learner(experiment.learner, experiment.settings, problem)
    if "torch" in sys.modules:
        from r2rise.learners import hardware

        hardware.make_repeatable()
    return Retrainer(learner, problem, snippets, simulator, source.config.episodes, source.random_actions)


def retrain_masks(step: Step, part: str, threads: int) -> None:
    batch: Batch = step.owner
    start, stop = map(int, part.split("-"))
    retrainer = retrainer_for(batch.experiment, threads)
    frames = retrainer.problem.frames
    trial = trials_of(batch, frames, retrainer.snippets)
    done = []
    for stack in shards.stacks(start, stop, batch.stack):
        done.append(retrainer.retrain([trial(i) for i in stack]))
        logging.info("retrains %d to %d scored %s", stack.start, stack.stop, done[-1].scores.round(2))
    Records.join(done).save(step.node / f"{part}.npz", first=start, demos=frames.digest)


def play_at_random(step: Step, part: str, threads: int) -> None:
    source: Source = step.owner
    simulator = make_simulator(source.evaluation_task, threads)
    width = int(np.prod(simulator.action_space.shape or ()))
    idle = OnePolicy(lambda observations: np.zeros((len(observations), width), np.float32))
    seeds = np.array([[seed_for("random play", k) for k in range(source.config.episodes)]])
    archive.save(step.node / "returns.npz", returns=evaluate(idle, simulator, seeds, random_actions=1).returns[0])
