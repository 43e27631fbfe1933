"""Fit a linear policy to CartPole demonstrations, play it, and write each episode's return."""

import argparse

import gymnasium as gym
import numpy as np

parser = argparse.ArgumentParser()
for name in ("data", "out", "scores"):
    parser.add_argument(f"--{name}", required=True)
for name in ("seed", "episodes", "episode-seed"):
    parser.add_argument(f"--{name}", type=int, required=True)
options = parser.parse_args()

demos = np.load(options.data)
frames = np.random.default_rng(options.seed).integers(len(demos["actions"]), size=1000)
weights = np.linalg.lstsq(demos["obs"][frames], demos["actions"].ravel()[frames] - 0.5)[0]
np.save(f"{options.out}/weights.npy", weights)

env, returns = gym.make("CartPole-v1"), np.zeros(options.episodes)
for episode in range(options.episodes):
    observation, over = env.reset(seed=options.episode_seed + episode)[0], False
    while not over:
        observation, reward, terminated, truncated, _ = env.step(int(observation @ weights > 0))
        returns[episode] += reward
        over = terminated or truncated
np.savetxt(options.scores, returns)
