"""Training an expert with stable-baselines3's PPO."""

import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecNormalize

from r2rise import archive
from r2rise.environments import Task, make_simulator
from r2rise.environments.sb3 import SimulatorVecEnv
from r2rise.errors import InputError
from r2rise.learners import hardware
from r2rise.learners.networks import as_input, nature_cnn
from r2rise.seeds import seed_for

STEPS_A_LEG = 65_536
FEWEST_LEGS = 4
ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


class FastNatureCNN(BaseFeaturesExtractor):
    def __init__(self, observation_space: spaces.Box) -> None:
        torso, features = nature_cnn(observation_space.shape)
        super().__init__(observation_space, features)
        self.torso = torso

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        with hardware.fast_precision(images.device):
            return self.torso(as_input(images, hardware.fast_dtype(images.device))).float()


class ImagePPO(PPO):
    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        with hardware.frozen_weights(self.device):
            return super().collect_rollouts(*args, **kwargs)

    def train(self) -> None:
        """Always on two threads, on any number of cores, because their number changes the rounding."""
        torch.set_num_threads(2)
        super().train()
        torch.set_num_threads(1)


def architecture(images: bool) -> dict[str, Any]:
    """Keyword arguments of ActorCriticPolicy."""
    if images:
        return {"features_extractor_class": FastNatureCNN, "net_arch": [], "normalize_images": False}
    return {"net_arch": [64, 64]}


def train_expert(task: Task, ppo: dict[str, Any], seed: int, output: Path, threads: int = 1) -> None:
    """Train in legs, each reseeded and checkpointed, so that a killed run resumes to the very same weights."""
    simulator = make_simulator(task, threads)
    images = simulator.encoder.images
    if images and simulator.encoder.state_keys:
        raise InputError(
            f"expert: PPO here learns from images or from vectors, and {task.id} gives both. Pick one kind with "
            "observation_keys, or bring your own `demos` or expert.policy."
        )
    env = SimulatorVecEnv(simulator, ppo["envs"], seed=0)
    normalised = VecNormalize(env, norm_obs=not images, norm_reward=not task.game, gamma=ppo["gamma"])
    model = (ImagePPO if images else PPO)(
        "MlpPolicy",
        normalised,
        policy_kwargs=architecture(images) | {"optimizer_kwargs": {"eps": 1e-5, "fused": True}},
        seed=seed_for("expert", seed),
        # Copying a few observations to a GPU costs more than a small MLP does.
        device=hardware.device() if images else "cpu",
        **{key: value for key, value in ppo.items() if key not in ("steps", "envs")},
    )
    model.policy.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    model.set_logger(Logger(None, []))
    statistics = {"return": normalised.ret_rms} | ({} if images else {"observation": normalised.obs_rms})
    rollout = ppo["envs"] * ppo["n_steps"]
    leg = rollout * math.ceil(min(STEPS_A_LEG, ppo["steps"] / FEWEST_LEGS) / rollout)

    checkpoint = output.with_name("checkpoint.npz")
    curve = _restore(checkpoint, model, statistics) if checkpoint.exists() else []
    while (done := curve[-1][0] if curve else 0) < ppo["steps"]:
        set_random_seed(seed_for("expert", seed, done))
        env.rng, env.finished_returns = np.random.default_rng(seed_for("expert episodes", seed, done)), []
        model.learn(min(leg, ppo["steps"] - done))
        mean_return = float(np.mean(env.finished_returns)) if env.finished_returns else None
        curve.append((done + model.num_timesteps, mean_return))
        archive.save(checkpoint, {"curve": curve}, **_snapshot(model, statistics))
        logging.info("step %d of %d: mean return %s", curve[-1][0], ppo["steps"], mean_return)

    # Half precision keeps a Nature CNN under 4 MB.
    final = {k: v.astype(np.float16) for k, v in _snapshot(model, {}).items() if k.startswith("policy/")}
    final = {k: v for k, v in final.items() if "_features_extractor" not in k}  # aliases of the shared torso
    final |= {k: v for k, v in _snapshot(model, statistics).items() if k.startswith("observation/")}
    archive.save(output, {"curve": curve}, **final)
    checkpoint.unlink(missing_ok=True)


def _snapshot(model: PPO, statistics: dict[str, Any]) -> dict[str, np.ndarray]:
    tensors = {f"policy/{name}": value for name, value in model.policy.state_dict().items()}
    for index, state in model.policy.optimizer.state_dict()["state"].items():
        tensors |= {f"adam/{index}/{name}": state[name] for name in ADAM_STATE}
    arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    return arrays | {
        f"{k}/{f}": np.array(getattr(v, f)) for k, v in statistics.items() for f in ("mean", "var", "count")
    }


def _restore(checkpoint: Path, model: PPO, statistics: dict[str, Any]) -> list[tuple[int, float | None]]:
    facts, arrays = archive.load(checkpoint)
    policy = model.policy
    policy.load_state_dict({name: torch.from_numpy(arrays[f"policy/{name}"]) for name in policy.state_dict()})
    adam = policy.optimizer.state_dict()
    for index, parameter in enumerate(policy.parameters()):
        state = {name: torch.from_numpy(arrays[f"adam/{index}/{name}"]) for name in ADAM_STATE}
        # Fused Adam needs its moments laid out in memory like the parameter.
        adam["state"][index] = {k: v if k == "step" else torch.empty_like(parameter).copy_(v) for k, v in state.items()}
    policy.optimizer.load_state_dict(adam)
    for name, running in statistics.items():
        running.mean, running.var, running.count = (arrays[f"{name}/{field}"] for field in ("mean", "var", "count"))
    logging.info("resuming from step %d", facts["curve"][-1][0])
    return facts["curve"]
