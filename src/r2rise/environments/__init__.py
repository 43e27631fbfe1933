"""Environments behind one interface, so that the expert, the recorder and evaluation see the same observations."""

import contextlib

import numpy as np

from r2rise.data.target import Target
from r2rise.environments.batched import BatchedSimulator
from r2rise.environments.reward_summary import RewardSummary
from r2rise.environments.simulator import GymnasiumSimulator, Simulator
from r2rise.environments.task import Task

SAMPLED_STARTS = 16


def make_simulator(task: Task, threads: int = 1) -> Simulator:
    """The fastest simulator that is faithful to the task."""
    simulator = _fastest(task, threads)
    return RewardSummary(simulator, task.reward_summary) if task.reward_summary else simulator


def make_target(task: Task) -> Target:
    """What demonstrations of the task must fit."""
    simulator = make_simulator(task)
    limit = task.own_step_limit and max(task.own_step_limit, task.step_limit)
    slots = np.arange(SAMPLED_STARTS)
    return Target(
        simulator.encoder,
        simulator.action_space,
        env=task.id,
        step_limit=limit,
        hidden_rows=task.indicator_rows,
        spec=_portable_spec(task),
        starts=lambda: simulator.reset(slots, slots),
    )


def _portable_spec(task: Task) -> str | None:
    if task.spec and task.is_plain and not task.game and not task.observation_keys:
        # A registration that holds a class or any other object has no JSON form.
        with contextlib.suppress(ValueError, TypeError):
            return task.spec.to_json()
    return None


def _fastest(task: Task, threads: int) -> Simulator:
    if task.game:
        from r2rise.environments.atari import AtariSimulator

        return AtariSimulator(task, threads)
    if task.id in ("CartPole-v0", "CartPole-v1") and task.is_plain:
        from r2rise.environments.cartpole import CartPoleSimulator

        return CartPoleSimulator(task)
    env = task.make_env()
    if task.is_unwrapped and hasattr(env.unwrapped, "make_batch"):
        return BatchedSimulator(task, env)
    return GymnasiumSimulator(task, env)
