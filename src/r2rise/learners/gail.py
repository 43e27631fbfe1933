"""GAIL: imitation's discriminator and reward, with stable-baselines3's PPO as the generator."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from imitation.algorithms.adversarial.gail import GAIL
from imitation.rewards.reward_nets import BasicRewardNet
from imitation.util.networks import RunningNorm, training
from stable_baselines3.common.callbacks import BaseCallback

from r2rise.config import learners as config
from r2rise.data.batches import split
from r2rise.environments.sb3 import SimulatorVecEnv
from r2rise.environments.simulator import ActionSpace, Simulator, Step
from r2rise.learners import hardware
from r2rise.learners.lean_ppo import LeanPPO
from r2rise.learners.networks import as_input, nature_cnn
from r2rise.learners.policies import OnePolicy
from r2rise.learners.problem import Lesson, Problem
from r2rise.learners.sb3 import SilentLogger, finite_box, outputs_of
from r2rise.learners.training import Transform, learning_rate, standardiser

CURVE_POINTS = 20
CHUNK = 256


class EndlessEnv(SimulatorVecEnv):
    """GAIL's reward is always positive, so a policy that could see episodes end would be paid just to survive.

    Here an ending leads straight on to a new start, which is worth as much as the demonstrations say it is.
    """

    def __init__(
        self, simulator: Simulator, copies: int, seed: int, encode: Transform, width: int, actions: ActionSpace
    ) -> None:
        super().__init__(simulator, copies, seed=seed)
        self.encode, self.observation_space, self.action_space = encode, spaces.Box(-np.inf, np.inf, (width,)), actions

    def step_async(self, actions: np.ndarray) -> None:
        super().step_async(actions.astype(self.simulator.action_space.dtype, copy=False))

    def signal(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(self.num_envs), step.truncated & ~step.terminated

    def reset(self) -> np.ndarray:
        return self.encode(super().reset())

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, done, infos = super().step_wait()
        for slot in np.flatnonzero(done):
            infos[slot]["terminal_observation"] = self.encode(infos[slot]["terminal_observation"][None])[0]
        return self.encode(observations), rewards, done, infos


class Adversary(BaseCallback):
    """After each rollout: reward all of it in one pass, then train the discriminator on it."""

    def __init__(self, trainer: GAIL, env: EndlessEnv, demos: tuple[np.ndarray, np.ndarray], seed: int) -> None:
        super().__init__()
        self.trainer, self.env, self.demos = trainer, env, demos
        self.rng = np.random.default_rng(seed)
        self.history: list[list[float]] = []

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        trainer, buffer, space = self.trainer, self.locals["rollout_buffer"], self.env.action_space
        observations, actions = (
            buffer.observations.reshape(-1, *buffer.obs_shape),
            buffer.actions.reshape(-1, *space.shape or ()),
        )
        actions = actions.clip(space.low, space.high) if isinstance(space, spaces.Box) else actions.astype(np.int64)
        rewards = trainer.reward_train.predict_processed(observations, actions, observations, np.zeros(len(actions)))
        # The buffer holds only what PPO added for the value of truncated episodes.
        buffer.rewards += rewards.reshape(buffer.rewards.shape)
        buffer.compute_returns_and_advantage(self.locals["values"], self.locals["dones"])
        with training(trainer.reward_train):
            for _ in range(trainer.n_disc_updates_per_round):
                trainer.train_disc(
                    expert_samples=self._sample(*self.demos), gen_samples=self._sample(observations, actions)
                )
        self.history.append(self.env.finished_returns)
        self.env.finished_returns = []

    def _sample(self, observations: np.ndarray, actions: np.ndarray) -> dict[str, np.ndarray]:
        """The discriminator never looks at the next observation, so no transition spans a removed snippet."""
        rows = self.rng.integers(len(actions), size=self.trainer.demo_batch_size)
        picked = observations[rows]
        return {"obs": picked, "acts": actions[rows], "next_obs": picked, "dones": np.zeros(len(rows), bool)}

    def curve(self) -> np.ndarray:
        """Rows of (environment steps, mean true return of the episodes that ended since the row before)."""
        rows = []
        for rounds in np.array_split(range(len(self.history)), min(CURVE_POINTS, len(self.history))):
            returns = [value for i in rounds for value in self.history[i]]
            rows.append((self.num_timesteps * (rounds[-1] + 1) / len(self.history), np.mean(returns or np.nan)))
        return np.array(rows)


class Gail:
    def __init__(self, problem: Problem, settings: config.GAIL) -> None:
        self.problem, self.settings, dataset = problem, settings, problem.dataset
        self.features: Transform = _frozen_encoder(problem, settings.encoder) if dataset.images else np.asarray
        chunks = (dataset.observations(slice(start, start + CHUNK)) for start in range(0, len(dataset), CHUNK))
        self.demo_features = np.concatenate([self.features(chunk) for chunk in chunks])

    def fit(self, lessons: Sequence[Lesson]) -> OnePolicy:
        (lesson,), settings, space = lessons, self.settings, self.problem.action_space
        kept, actions = self.demo_features[lesson.frames], self.problem.dataset.actions[lesson.frames]
        space = finite_box(space, actions) if isinstance(space, spaces.Box) else space
        standardise = standardiser(kept)

        def rescale(features: np.ndarray) -> np.ndarray:
            return standardise(features).clip(-5, 5) if self.problem.dataset.images else features

        def encode(observations: np.ndarray) -> np.ndarray:
            return rescale(self.features(observations))

        assert self.problem.simulator is not None
        env = EndlessEnv(self.problem.simulator, settings.envs, lesson.batch_seed, encode, kept.shape[1], space)
        ppo = LeanPPO(
            "MlpPolicy",
            env,
            learning_rate=partial(learning_rate, settings.lr, settings.schedule),
            policy_kwargs={"net_arch": settings.hidden},
            seed=lesson.init_seed,
            # The heads are small MLPs, which a GPU only slows down; the image encoder runs on it.
            device="cpu",
            **settings.model_dump(include={"n_steps", "batch_size", "n_epochs", "gamma", "ent_coef"}),
        )
        trainer = GAIL(
            demonstrations=None,  # type: ignore[arg-type]
            demo_batch_size=settings.demo_batch_size,
            venv=env,
            gen_algo=ppo,
            reward_net=BasicRewardNet(env.observation_space, space, normalize_input_layer=RunningNorm),
            n_disc_updates_per_round=settings.discriminator_updates,
            gen_replay_buffer_capacity=1,
            custom_logger=SilentLogger(),
        )
        # imitation's wrappers reward and store step by step, which Adversary does for a whole rollout at once.
        ppo.set_env(env)
        adversary = Adversary(trainer, env, (rescale(kept), actions), lesson.batch_seed)
        ppo.learn(settings.steps, callback=adversary)
        raw = outputs_of(ppo.policy)

        def outputs(observations: np.ndarray) -> np.ndarray:
            values = raw(encode(observations))
            return values.clip(space.low, space.high) if isinstance(space, spaces.Box) else values

        return OnePolicy(outputs, adversary.curve()[None])


def _frozen_encoder(problem: Problem, kind: str) -> Transform:
    """Neither kind has seen the demonstrations, so no removed frame can reach a policy through it."""
    torch.manual_seed(0)
    torso: torch.nn.Module = nature_cnn(problem.dataset.shape)[0]
    if kind == "expert":
        assert problem.expert_torso is not None
        torso = problem.expert_torso()
    device = hardware.device()
    dtype = hardware.fast_dtype(device)
    torso.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def encode(observations: np.ndarray) -> np.ndarray:
        images, state = split(observations)
        pixels = torch.from_numpy(np.ascontiguousarray(images)).to(device)
        features = torso(as_input(pixels, dtype)).float().cpu().numpy()
        return features if state is None else np.hstack([features, state])

    return encode
