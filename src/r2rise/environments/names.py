"""What an environment's entries and actions are called, and its frame rate, for reports and exports."""

import contextlib
from typing import Any

from r2rise.environments.task import ATARI_FRAME_SKIP, Task

ATARI_FPS = 60
LANDER = ["x", "y", "x velocity", "y velocity", "angle", "angular velocity", "left leg contact", "right leg contact"]
# By class: the entries of an observation, and the actions for each form of the action space.
GYMNASIUM = {
    "LunarLander": (
        LANDER,
        [["nothing", "left engine", "main engine", "right engine"], ["main engine", "side engines"]],
    ),
    "CartPoleEnv": (["position", "velocity", "pole angle", "pole angular velocity"], [["push left", "push right"]]),
    "PendulumEnv": (["cos angle", "sin angle", "angular velocity"], [["torque"]]),
}


def description(task: Task) -> dict[str, Any]:
    """`fps`, `state_names` and `action_names`, each None where it is unknown. Discrete actions have a name each."""
    if task.game:
        from r2rise.environments.atari import AtariSimulator

        fps = ATARI_FPS / task.kwargs.get("frameskip", ATARI_FRAME_SKIP)
        return {"fps": fps, "state_names": None, "action_names": AtariSimulator(task, 1).action_names}
    with contextlib.closing(task.make_env()) as env:
        stated = {"fps": env.metadata.get("render_fps"), "state_names": None, "action_names": None}
        if not task.is_unwrapped:  # a wrapper may change what the entries are
            return stated
        kind = type(env.unwrapped)
        if kind.__module__.startswith("gymnasium.") and kind.__name__ in GYMNASIUM:
            state, choices = GYMNASIUM[kind.__name__]
            width = env.action_space.shape[0] if env.action_space.shape else env.action_space.n  # type: ignore[attr-defined]
            return stated | {"state_names": state, "action_names": next(own for own in choices if len(own) == width)}
        return stated | {key: env.metadata.get(key) for key in ("state_names", "action_names")}
