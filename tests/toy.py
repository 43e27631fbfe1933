"""A user's own code, as the tests' studies name it: a quick environment, experts, learners and a metric."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Reach(gym.Env):
    """Walk along a line to 0. The reward is minus the distance."""

    def __init__(self, kind="vector", continuous=False, reach=1.0, note=""):
        self.kind, self.reach = kind, reach
        self.action_space = spaces.Box(-reach, reach, (1,)) if continuous else spaces.Discrete(2)
        self.observation_space = {
            "vector": spaces.Box(-9, 9, (2,)),
            "dict": spaces.Dict(place=spaces.Box(-9, 9, (2,)), side=spaces.Discrete(2)),
            "image": spaces.Box(0, 255, (80, 80, 3), np.uint8),
            "both": spaces.Dict(place=spaces.Box(-9, 9, (2,)), picture=spaces.Box(0, 255, (80, 80, 3), np.uint8)),
        }[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1)
        return self._observe(), {}

    def step(self, action):
        self.x += 0.1 * (float(action[0]) / self.reach if self.action_space.shape else 2 * action - 1)
        return self._observe(), -abs(self.x), False, False, {"is_success": abs(self.x) < 0.1}

    def _observe(self):
        place = np.array([self.x, self.np_random.normal()], np.float32)
        if self.kind in ("image", "both"):
            image, column = np.zeros((80, 80, 3), np.uint8), int(np.clip(36 + 36 * self.x, 0, 72))
            image[:, column : column + 8] = 255
            return image if self.kind == "image" else {"place": place, "picture": image}
        return place if self.kind == "vector" else {"place": place, "side": int(self.x > 0)}


gym.register("Reach-v0", "toy:Reach", max_episode_steps=20)
gym.register("Endless-v0", "toy:Reach")


def expert(observation):
    return int(observation[0] < 0)


def steps_taken(episode):
    return len(episode.actions)


class Linear:
    """Least squares, with no torch to import."""

    def __init__(self, observation_space, action_space, seed, ridge=0.0):
        self.ridge = ridge

    def fit(self, observations, actions):
        inputs = np.c_[observations, np.ones(len(observations))]
        self.weights = np.linalg.solve(inputs.T @ inputs + self.ridge * np.eye(3), inputs.T @ (2.0 * actions - 1))

    def predict_proba(self, observations):
        right = 1 / (1 + np.exp(-4 * np.c_[observations, np.ones(len(observations))] @ self.weights))
        return np.c_[1 - right, right]

    def predict(self, observations):
        return self.predict_proba(observations).argmax(axis=1)


class Fragile(Linear):
    """Crashes on a frame whose second entry is 8, and diverges on one where it is 7."""

    def fit(self, observations, actions):
        if (observations[:, 1] == 8).any():
            raise ArithmeticError("cannot digest an 8")
        super().fit(observations, actions)
        if (observations[:, 1] == 7).any():
            self.weights[:] = np.nan


class Held(Linear):
    """Waits while the file that HOLD names exists, so that a test can act in the middle of a job."""

    def fit(self, observations, actions):
        hold = Path(os.environ.get("HOLD", "no such file"))
        for _ in range(3000):
            if not hold.exists():
                break
            hold.with_suffix(".reached").touch()
            time.sleep(0.1)
        super().fit(observations, actions)
