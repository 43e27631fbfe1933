"""Jobs that train and play policies."""

import logging
from typing import Any

import numpy as np

from r2rise import archive
from r2rise.attribution.records import Records
from r2rise.attribution.retrain import Retrainer
from r2rise.data.dataset import Dataset
from r2rise.environments import make_simulator
from r2rise.environments.simulator import Simulator
from r2rise.learners import Learner, Problem
from r2rise.pipeline.code import require_unchanged
from r2rise.pipeline.experiment import Experiment
from r2rise.pipeline.nodes import BatchNode, SourceNode
from r2rise.pipeline.shards import Shard, stacks
from r2rise.scoring import Scorer
from r2rise.scoring.external import ExternalScorer
from r2rise.scoring.simulated import SimulatorScorer
from r2rise.seeds import seed_for


def learner_for(experiment: Experiment, simulator: Simulator | None) -> Learner:
    source = experiment.source

    def expert_torso() -> Any:
        from r2rise.experts.load import load_trained

        assert simulator
        return load_trained(source.expert_file, simulator).policy.features_extractor.torso

    return experiment.recipe.build(Problem(source.dataset, simulator, expert_torso))


def retrainer_for(experiment: Experiment) -> Retrainer:
    source, config = experiment.source, experiment.config
    simulator = make_simulator(source.evaluation_task) if source.has_simulator and not experiment.is_command else None
    scorer: Scorer
    if experiment.is_command:
        scorer = ExternalScorer(config.command)
    elif config.rollouts:
        from r2rise.scoring.logged import LoggedScorer

        _ = source.dataset.groups  # a slip in them would otherwise show only in the report, after every retrain
        rollouts = Dataset(source.rollouts.folder, config.rollouts)
        scorer = LoggedScorer(rollouts, config.outcomes, config.metric, demos=source.dataset)
    else:
        assert simulator
        scorer = SimulatorScorer(simulator, source.random_actions)
    return Retrainer(learner_for(experiment, simulator), source.dataset, source.snippets, scorer)


def retrain(node: BatchNode, shard: Shard) -> None:
    retrainer, trial = retrainer_for(node.experiment), node.batch.trials(node.experiment)
    done = []
    for stack in stacks(*shard, node.stack):
        done.append(retrainer.retrain([trial(i) for i in stack]))
        logging.info("finished retrains %d to %d", stack.start, stack.stop)
        require_unchanged(node.code, node.study.code)
    Records.join(done).save(node / shard.name, first=shard.start, demos=node.experiment.dataset.digest)


def play_at_random(node: SourceNode, threads: int) -> None:
    scorer = SimulatorScorer(make_simulator(node.source.evaluation_task, threads), random_actions=1)
    seeds = np.array([seed_for("random play", k) for k in range(node.settings["episodes"])])
    archive.save(node / "returns.npz", returns=scorer.random_play(seeds))
