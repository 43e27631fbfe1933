"""Small demonstrations of CartPole, and the ways in which people save them."""

import functools
import tempfile
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import pandas as pd
import zarr

from r2rise.config.data import DataSettings
from r2rise.data.build import build_dataset
from r2rise.data.observations import Encoder
from r2rise.data.store import read_store
from r2rise.data.target import Target
from r2rise.environments import Task, make_target

LENGTHS = (30, 12, 1, 41, 20, 9, 8, 7, 6, 5, 14)


@functools.cache
def cartpole(lengths=LENGTHS):
    """For each episode, T + 1 observations and T actions."""
    env, episodes = gym.make("CartPole-v1").unwrapped, []
    for seed, length in enumerate(lengths):
        seen, actions = [env.reset(seed=seed)[0]], []
        for _ in range(length):
            actions.append(int(seen[-1] @ [0.1, 0.3, 3, 1] > 0))
            seen.append(env.step(actions[-1])[0])
        episodes.append((np.array(seen), np.array(actions)))
    return episodes


class Flat:
    """The usual arrays, with a row for each frame."""

    def __init__(self, lengths=LENGTHS):
        self.episodes, self.lengths = cartpole(lengths), np.array(lengths)
        self.obs = np.concatenate([seen[:-1] for seen, _ in self.episodes])
        self.next_obs = np.concatenate([seen[1:] for seen, _ in self.episodes])
        self.all_obs = np.concatenate([seen for seen, _ in self.episodes])
        self.actions = np.concatenate([actions for _, actions in self.episodes])
        self.episode = np.repeat(np.arange(len(lengths)), lengths)
        self.step = np.concatenate([np.arange(length) for length in lengths])
        self.first, self.last = self.step == 0, np.roll(self.step == 0, -1)
        self.ends, self.fell = np.cumsum(lengths), self.last & (self.episode % 2 == 1)
        self.core = {"obs": self.obs, "actions": self.actions}
        self.good = self.core | {"episode_starts": self.first}

    def table(self):
        columns = {f"obs_{i}": self.obs[:, i] for i in range(4)}
        return pd.DataFrame({"episode": self.episode, "step": self.step, **columns, "action": self.actions})


def save_npz(path, arrays):
    with path.open("wb") as stream:
        np.savez(stream, **arrays)
    return path


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def save_zarr(path, arrays, **options):
    group = zarr.create_group(path, zarr_format=2)
    for name, values in arrays.items():
        group.create_array(name, data=np.asarray(values), **options)
    return path


@functools.cache
def target_of(env):
    return make_target(Task(env))


def target_for(observation_space, keys=None):
    return Target(Encoder(observation_space, keys), gym.spaces.Discrete(2), "Toy-v0")


def build(folder, demos, target="CartPole-v1", **settings):
    target = target_of(target) if isinstance(target, str) else target
    return build_dataset(demos, Path(tempfile.mkdtemp(dir=folder)), DataSettings(**settings), target)


def stored_episodes(demos, task, **settings):
    with tempfile.TemporaryDirectory() as folder:
        dataset = build(folder, demos, make_target(task), observation_keys=task.observation_keys, **settings)
        return list(read_store(dataset.folder / "demos.zarr"))


def assert_holds(dataset, flat, frames=slice(None), lengths=None):
    np.testing.assert_array_equal(dataset.state, flat.obs[frames], strict=True)
    np.testing.assert_array_equal(dataset.actions, flat.actions[frames], strict=True)
    assert dataset.episode_lengths.tolist() == list(flat.lengths if lengths is None else lengths)
