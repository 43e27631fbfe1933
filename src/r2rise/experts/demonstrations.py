"""From a study's settings to recorded demonstrations."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import torch

from r2rise.config import Config
from r2rise.config.environment import BUILT_IN_OPERATORS
from r2rise.config.fields import IMPORT_PATH
from r2rise.data.store import Episode
from r2rise.environments import Task, make_simulator
from r2rise.experts.load import load_callable, load_trained
from r2rise.experts.record import Operator, record, second_operator
from r2rise.experts.sb3_zip import load_sb3_zip
from r2rise.learners import hardware
from r2rise.seeds import seed_for


def demonstrations(task: Task, config: Config, trained: Path | None, threads: int = 1) -> Iterator[Episode]:
    """Episodes of `expert.policy`, or else of the weights in `trained`."""
    hardware.make_repeatable()
    simulator, policy = make_simulator(task, threads), config.expert.policy
    settings = config.record.with_defaults(atari=bool(task.game))
    expert: Operator
    if policy and IMPORT_PATH.fullmatch(policy):
        expert = load_callable(policy, simulator)
    else:
        loaded = load_sb3_zip(Path(policy), simulator) if policy else load_trained(Path(str(trained)), simulator)
        expert = dataclasses.replace(loaded, greedy=bool(settings.greedy))
    if settings.planted_operator in BUILT_IN_OPERATORS:
        second = second_operator(simulator, expert, settings)
    else:
        second = load_callable(settings.planted_operator, simulator)
    torch.manual_seed(seed_for("recording", settings.seed))
    with hardware.frozen_weights(torch.device("cpu")):
        yield from record(simulator, expert, second, settings, config.snippet)
