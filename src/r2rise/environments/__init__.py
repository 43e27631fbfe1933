"""Environments behind one interface, so that the expert, the recorder and evaluation see the same observations."""

from r2rise.environments.simulator import GymnasiumSimulator, Simulator
from r2rise.environments.task import Task


def make_simulator(task: Task, threads: int = 1) -> Simulator:
    """The fastest simulator that is faithful to the task."""
    if task.game:
        from r2rise.environments.atari import AtariSimulator

        return AtariSimulator(task, threads)
    if task.id in ("CartPole-v0", "CartPole-v1") and task.is_plain:
        from r2rise.environments.cartpole import CartPoleSimulator

        return CartPoleSimulator(task)
    return GymnasiumSimulator(task)
