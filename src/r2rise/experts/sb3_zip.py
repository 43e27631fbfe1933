"""A stable-baselines3 PPO or A2C file, rebuilt from its JSON fields and its weights. None of its code is run."""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.vec_env import VecTransposeImage

from r2rise.data.observations import Encoder
from r2rise.environments.simulator import Simulator
from r2rise.errors import InputError
from r2rise.experts.expert import Expert, bare_policy
from r2rise.experts.saved_statistics import read_statistics, saved_fields, statistics_beside

USE_A_CALLABLE = "Load it yourself in a function, and set expert.policy to my_module:act."
STANDARD_EXTRACTORS = [str(kind) for kind in (CombinedExtractor, FlattenExtractor, NatureCNN)]


def load_sb3_zip(path: Path, simulator: Simulator) -> Expert:
    fields, weights = saved_fields(path), _weights(path)
    if "action_net.weight" not in weights or any("lstm" in name for name in weights):
        raise InputError(f"expert.policy: {path} is not a PPO or A2C policy. {USE_A_CALLABLE}")
    takes_dict = "Dict" in fields["observation_space"][":type:"]
    space, prepare = _as_trained(path, simulator.encoder, takes_dict=takes_dict)

    # Before version 1.8 the first layers could be shared; they act like the first layers of the policy's own.
    prefixes = ("mlp_extractor.shared_net.", "mlp_extractor.policy_net.")
    layers = [name for prefix in prefixes for name in weights if name.startswith(prefix) and name.endswith("weight")]
    for depth, name in enumerate(layers):
        for part in ("weight", "bias"):
            weights[f"actor.{2 * depth}.{part}"] = weights[name.removesuffix("weight") + part]
    saved = fields.get("policy_kwargs", {})
    if saved.get("features_extractor_class", STANDARD_EXTRACTORS[0]) not in STANDARD_EXTRACTORS:
        raise InputError(f"expert.policy: {path} has its own feature extractor. {USE_A_CALLABLE}")
    options = {
        "net_arch": {"pi": [len(weights[name]) for name in layers], "vf": []},
        "activation_fn": _activation(saved.get("activation_fn", "Tanh"), path),
        "use_sde": fields.get("use_sde", False),
    } | {key: saved[key] for key in ("full_std", "use_expln", "squash_output", "normalize_images") if key in saved}

    def stored(name: str) -> torch.Tensor | None:
        name = name.replace("mlp_extractor.policy_net.", "actor.")
        return weights.get(f"pi_{name}", weights.get(name))

    try:
        policy = bare_policy(space, simulator.action_space, options | _extractor(weights, takes_dict=takes_dict))
        needed = [name for name in policy.state_dict() if not name.startswith(("value_net", "pi_", "vf_"))]
        policy.load_state_dict({name: stored(name) for name in needed}, strict=False)
    except (AssertionError, RuntimeError) as error:
        raise InputError(
            f"expert.policy: {path} does not fit the environment's observations {space} and actions "
            f"{simulator.action_space}. Check `env` and observation_keys. {error}"
        ) from error
    return Expert(policy, prepare)


def _weights(path: Path) -> dict[str, torch.Tensor]:
    try:
        with zipfile.ZipFile(path) as file:
            return torch.load(io.BytesIO(file.read("policy.pth")), map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(f"expert.policy: {path} is not a stable-baselines3 policy file ({error}).") from error


def _as_trained(path: Path, encoder: Encoder, *, takes_dict: bool) -> tuple[spaces.Space, Callable[[np.ndarray], Any]]:
    """The space that the policy saw in training, and a function from learners' observations to that space.

    It saw the environment's own layout, whatever learners see; a flat policy saw a dict or tuple flattened.
    """
    raw: Any = encoder.raw_space
    if isinstance(raw, spaces.Dict):
        raw = spaces.Dict([(key, part) for key, part in raw.items() if key in encoder.parts])
    elif takes_dict:
        raise InputError(f"expert.policy: {path} takes a dict of observations, but `env` gives {raw}. Check `env`.")
    flattened = None not in encoder.parts and not takes_dict
    parts: dict[Any, Any] = dict(raw.spaces) if takes_dict else {None: spaces.flatten_space(raw) if flattened else raw}
    if flattened and len(encoder.parts) == 1 and encoder.images:  # a policy for the one camera that was picked
        flattened, parts = False, {None: next(iter(encoder.parts.values()))}
    file = statistics_beside(path)
    statistics = read_statistics(file, {key: part.shape for key, part in parts.items()}) if file else {}

    def prepare(observations: np.ndarray) -> Any:
        if flattened:
            batch = {None: np.array([spaces.flatten(raw, step) for step in encoder.decode_steps(observations)])}
        else:
            batch = encoder.decode(observations)
            batch = batch if takes_dict else {None: next(iter(batch.values()))}
        batch |= {key: moments.apply(batch[key]) for key, moments in statistics.items()}
        return batch if takes_dict else batch[None]

    for key, part in parts.items():
        if key in statistics:
            parts[key] = spaces.Box(-np.inf, np.inf, part.shape)
        elif is_image_space(part) and not is_image_space_channels_first(part):
            parts[key] = VecTransposeImage.transpose_space(part)
    return spaces.Dict(list(parts.items())) if takes_dict else parts[None], prepare


def _extractor(weights: dict[str, torch.Tensor], *, takes_dict: bool) -> dict[str, Any]:
    """Keyword arguments of the policy. A CNN's width is read from its last layer."""
    width = next((len(value) for name, value in weights.items() if name.endswith(".linear.0.weight")), None)
    if takes_dict:
        kind, sizes = CombinedExtractor, {"cnn_output_dim": width} if width else {}
        return {"features_extractor_class": kind, "features_extractor_kwargs": sizes}
    return (
        {"features_extractor_class": NatureCNN, "features_extractor_kwargs": {"features_dim": width}} if width else {}
    )


def _activation(description: str, path: Path) -> type[torch.nn.Module]:
    """From text such as "<class 'torch.nn.modules.activation.ReLU'>"."""
    name = description.rstrip("'>").rpartition(".")[2]
    if name not in torch.nn.modules.activation.__all__:
        raise InputError(f"expert.policy: {path} uses the activation {description}. {USE_A_CALLABLE}")
    return getattr(torch.nn, name)
