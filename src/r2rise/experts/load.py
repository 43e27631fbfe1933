"""Loading an expert that r2rise trained, or a user's function."""

from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces

from r2rise import archive, usercode
from r2rise.environments.simulator import Simulator
from r2rise.errors import InputError
from r2rise.experts.expert import Expert, bare_policy
from r2rise.experts.record import Operator
from r2rise.experts.saved_statistics import Statistics
from r2rise.experts.train import architecture


def load_trained(path: Path, simulator: Simulator) -> Expert:
    """An expert from `train_expert`."""
    _, arrays = archive.load(path)
    policy = bare_policy(simulator.encoder.space, simulator.action_space, architecture(simulator.encoder.images))
    own = {name for name in policy.state_dict() if "_features_extractor" not in name}
    policy.load_state_dict({name: torch.from_numpy(arrays[f"policy/{name}"]) for name in own}, strict=False)
    if "observation/mean" not in arrays:
        return Expert(policy, lambda observations: observations)
    return Expert(policy, Statistics(arrays["observation/mean"], arrays["observation/var"]).apply)


def load_callable(path: str, simulator: Simulator) -> Operator:
    """A user's function of one observation, in the environment's own layout."""
    function, space = usercode.load(path), simulator.action_space
    shape = space.shape or ()

    def act(observations: np.ndarray) -> np.ndarray:
        actions = np.array([function(observation) for observation in simulator.encoder.decode_steps(observations)])
        if actions.size == len(observations) * np.prod(shape) and np.isfinite(actions).all():
            actions = actions.reshape(-1, *shape)
            if isinstance(space, spaces.Box):
                return actions.clip(space.low, space.high).astype(space.dtype)
            if np.isin(actions, range(space.n)).all():
                return actions.astype(np.int64)
        raise InputError(f"{path} must return one action of {space} for an observation, but gave {actions[0]!r}.")

    return act
