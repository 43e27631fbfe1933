"""Loading an expert as a function from observations to actions. No file's code is run."""

import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import NatureCNN

from r2rise import archive, usercode
from r2rise.environments.simulator import Simulator
from r2rise.errors import InputError
from r2rise.experts.saved_statistics import Statistics, read_statistics, statistics_beside
from r2rise.experts.train import architecture

Operator = Callable[[np.ndarray], np.ndarray]
USE_A_CALLABLE = "Load it yourself in a function, and set expert.policy to my_module:act."


def load_trained(path: Path, simulator: Simulator) -> tuple[ActorCriticPolicy, Statistics | None]:
    """An expert from `train_expert`."""
    _, arrays = archive.load(path)
    policy = _build(simulator, architecture(simulator.encoder.images))
    own = {name for name in policy.state_dict() if "_features_extractor" not in name}
    policy.load_state_dict({name: torch.from_numpy(arrays[f"policy/{name}"]) for name in own}, strict=False)
    if "observation/mean" not in arrays:
        return policy, None
    return policy, Statistics(arrays["observation/mean"], arrays["observation/var"])


def load_sb3_zip(path: Path, simulator: Simulator) -> tuple[ActorCriticPolicy, Statistics | None]:
    """A PPO or A2C file, rebuilt from its plain JSON fields and the shapes of its weights."""
    try:
        with zipfile.ZipFile(path) as file:
            data = json.loads(file.read("data"))
            weights = torch.load(io.BytesIO(file.read("policy.pth")), map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(f"expert.policy: {path} is not a stable-baselines3 policy file ({error}).") from error
    if "action_net.weight" not in weights or any("lstm" in name for name in weights):
        raise InputError(f"expert.policy: {path} is not a PPO or A2C policy. {USE_A_CALLABLE}")

    # Before version 1.8 the first layers could be shared; they act like the first layers of the policy's own.
    prefixes = ("mlp_extractor.shared_net.", "mlp_extractor.policy_net.")
    layers = [name for prefix in prefixes for name in weights if name.startswith(prefix) and name.endswith("weight")]
    for depth, name in enumerate(layers):
        for part in ("weight", "bias"):
            weights[f"actor.{2 * depth}.{part}"] = weights[name.removesuffix("weight") + part]
    saved = data.get("policy_kwargs", {})
    options = {
        "net_arch": {"pi": [len(weights[name]) for name in layers], "vf": []},
        "activation_fn": _activation(saved.get("activation_fn", "Tanh"), path),
        "use_sde": data.get("use_sde", False),
    } | {key: saved[key] for key in ("full_std", "use_expln", "squash_output", "normalize_images") if key in saved}
    if "features_extractor_class" in saved:
        raise InputError(f"expert.policy: {path} has its own feature extractor. {USE_A_CALLABLE}")
    if simulator.encoder.images and any(".cnn." in name for name in weights):
        options["features_extractor_class"] = NatureCNN
    policy = _build(simulator, options)

    def stored(name: str) -> torch.Tensor:
        name = name.replace("mlp_extractor.policy_net.", "actor.")
        return weights.get(f"pi_{name}", weights.get(name))

    needed = [name for name in policy.state_dict() if not name.startswith(("value_net", "pi_", "vf_"))]
    try:
        policy.load_state_dict({name: stored(name) for name in needed}, strict=False)
    except RuntimeError as error:
        raise InputError(
            f"expert.policy: {path} does not fit the environment's observations {simulator.encoder.space.shape} "
            f"and actions {simulator.action_space}. Check `env`. {error}"
        ) from error
    beside = statistics_beside(path)
    return policy, read_statistics(beside, simulator.encoder.space.shape) if beside else None


def as_operator(policy: ActorCriticPolicy, statistics: Statistics | None, *, greedy: bool) -> Operator:
    def act(observations: np.ndarray) -> np.ndarray:
        if policy.use_sde:
            policy.reset_noise(len(observations))
        return policy.predict(statistics.apply(observations) if statistics else observations, deterministic=greedy)[0]

    return act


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


def _build(simulator: Simulator, options: dict[str, Any]) -> ActorCriticPolicy:
    no_optimiser: Any = lambda *args, **kwargs: None  # noqa: E731
    spaces_ = (simulator.encoder.space, simulator.action_space)
    return ActorCriticPolicy(*spaces_, lambda _: 0.0, ortho_init=False, optimizer_class=no_optimiser, **options)


def _activation(description: str, path: Path) -> type[torch.nn.Module]:
    """From text such as "<class 'torch.nn.modules.activation.ReLU'>"."""
    name = description.rstrip("'>").rpartition(".")[2]
    if name not in torch.nn.modules.activation.__all__:
        raise InputError(f"expert.policy: {path} uses the activation {description}. {USE_A_CALLABLE}")
    return getattr(torch.nn, name)
