"""The loops that a user writes today, from imitation and stable-baselines3 alone."""

import time
from typing import Any

import ale_py
import gymnasium as gym
import numpy as np
import torch
from imitation.algorithms.adversarial.gail import GAIL
from imitation.algorithms.bc import BC
from imitation.data.types import Transitions
from imitation.rewards.reward_nets import BasicRewardNet
from imitation.util import logger
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecTransposeImage

gym.register_envs(ale_py)


class Standardise(FlattenExtractor):
    def __init__(self, space: gym.Space, sample: np.ndarray) -> None:
        super().__init__(space)
        self.mean, self.std = torch.from_numpy(sample.mean(0)), torch.from_numpy(sample.std(0) + 1e-6)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return (observations - self.mean) / self.std


class AtariPlayer:
    """The paper's evaluation: score rows hidden, and a tenth of the actions random."""

    def __init__(self, policy: ActorCriticPolicy, seed: int) -> None:
        self.policy, self.rng = policy, np.random.default_rng(seed)

    def predict(self, observations: np.ndarray, **_: Any) -> tuple[np.ndarray, None]:
        observations = observations.copy()
        observations[:, :, :10] = 0
        actions = self.policy.predict(observations, deterministic=True)[0]
        random = self.rng.integers(self.policy.action_space.n, size=len(actions))
        return np.where(self.rng.random(len(actions)) < 0.1, random, actions), None


def atari(env: str, copies: int, seed: int, **wrapper: bool) -> VecEnv:
    return VecTransposeImage(VecFrameStack(make_atari_env(env, copies, seed, wrapper_kwargs=wrapper), 4))


def transitions(observations: np.ndarray, actions: np.ndarray) -> Transitions:
    return Transitions(observations, actions, np.full(len(actions), {}), observations, np.zeros(len(actions), bool))


def clone(env: str, limit: int | None, bc: dict[str, Any], demos: Transitions, seed: int) -> tuple[float, float]:
    """Mean return of 20 episodes, and the seconds that training alone took."""
    torch.manual_seed(seed)
    if images := demos.obs.ndim == 4:
        envs = atari(env, 20, 100 * seed, terminal_on_life_loss=False, clip_reward=False)
        policy = ActorCriticCnnPolicy(envs.observation_space, envs.action_space, lambda _: 0)
    else:
        envs = make_vec_env(env, 20, 100 * seed, env_kwargs={"max_episode_steps": limit})
        options = {"features_extractor_class": Standardise, "features_extractor_kwargs": {"sample": demos.obs}}
        layers = {"pi": bc["hidden"], "vf": []}
        policy = ActorCriticPolicy(
            envs.observation_space, envs.action_space, lambda _: 0, layers, torch.nn.ReLU, **options
        )
    started = time.perf_counter()
    trainer = BC(
        observation_space=envs.observation_space,
        action_space=envs.action_space,
        policy=policy,
        demonstrations=demos,
        rng=np.random.default_rng(seed),
        batch_size=bc["batch_size"],
        optimizer_kwargs={"lr": bc["lr"]},
        device="auto" if images else "cpu",
        custom_logger=logger.configure("peer-log", []),
    )
    schedule = torch.optim.lr_scheduler.LinearLR(trainer.optimizer, 1, 0, bc["steps"])
    trainer.train(n_batches=bc["steps"], on_batch_end=schedule.step, progress_bar=False)
    training = time.perf_counter() - started
    return evaluate_policy(AtariPlayer(policy, seed) if images else policy, envs, 20)[0], training


def gail(env: str, limit: int | None, settings: dict[str, Any], demos: Transitions, seed: int) -> tuple[float, float]:
    started, envs = time.perf_counter(), make_vec_env(env, settings["envs"], 100 * seed)
    shared = {key: settings[key] for key in ("n_steps", "batch_size", "n_epochs", "gamma", "ent_coef")}
    ppo = PPO("MlpPolicy", envs, learning_rate=settings["lr"], seed=seed, device="cpu", **shared)
    if settings["schedule"] == "linear":
        # imitation calls learn() afresh each round, so PPO's own measure of progress is of no use.
        ppo.lr_schedule = lambda _: settings["lr"] * max(0, 1 - ppo.num_timesteps / settings["steps"])
    GAIL(
        demonstrations=demos,
        demo_batch_size=settings["demo_batch_size"],
        venv=envs,
        gen_algo=ppo,
        reward_net=BasicRewardNet(envs.observation_space, envs.action_space, normalize_input_layer=RunningNorm),
        n_disc_updates_per_round=settings["discriminator_updates"],
        custom_logger=logger.configure("peer-log", []),
    ).train(settings["steps"])
    training = time.perf_counter() - started
    return evaluate_policy(ppo, make_vec_env(env, 20, 100 * seed + 50), 20)[0], training


def ppo_seconds(env: str, recipe: dict[str, Any], threads: int) -> float:
    torch.set_num_threads(threads)
    settings = {key: value for key, value in recipe.items() if key not in ("steps", "envs")}
    model = PPO("CnnPolicy", atari(env, recipe["envs"], 0), seed=0, **settings)
    started = time.perf_counter()
    model.learn(recipe["steps"])
    return time.perf_counter() - started
