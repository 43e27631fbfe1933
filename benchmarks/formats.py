"""Seconds to import and to export each format, without the workflow's start, and the memory that cameras take.

`formats vectors [EPISODES...]` and `formats cameras [EPISODES FRAMES]` run one part.
"""

import contextlib
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import zarr

from benchmarks.harness import say
from r2rise.config.data import DataSettings
from r2rise.data.build import build_dataset, save_dataset
from r2rise.data.dataset import Dataset
from r2rise.data.export import write_export
from r2rise.data.store import Episode
from r2rise.environments import Task, make_target

LENGTH = 200


def d4rl(path: Path, dataset: Dataset) -> None:
    with h5py.File(path, "w") as file:
        file.update(observations=dataset.state, actions=dataset.actions)
        file["terminals"] = np.arange(1, len(dataset) + 1) % LENGTH == 0


def robomimic(path: Path, dataset: Dataset) -> None:
    with h5py.File(path, "w") as file:
        for i, end in enumerate(dataset.episode_ends):
            rows = slice(end - LENGTH, end)
            file.update(
                {f"data/demo_{i}/obs/state": dataset.state[rows], f"data/demo_{i}/actions": dataset.actions[rows]}
            )


def diffusion_policy(path: Path, dataset: Dataset) -> None:
    group = zarr.create_group(path, zarr_format=2)
    group.create_array("data/state", data=dataset.state)
    group.create_array("data/action", data=dataset.actions)
    group.create_array("meta/episode_ends", data=dataset.episode_ends)


def table(dataset: Dataset) -> pd.DataFrame:
    columns = pd.DataFrame(dataset.state).add_prefix("obs_")
    return columns.assign(action=dataset.actions, episode=np.arange(len(dataset)) // LENGTH)


def csv(path: Path, dataset: Dataset) -> None:
    table(dataset).to_csv(path, index=False)


def parquet(path: Path, dataset: Dataset) -> None:
    table(dataset).to_parquet(path)


def seconds(work: Callable[..., object], *arguments: object) -> str:
    started = time.perf_counter()
    work(*arguments)
    return f"{time.perf_counter() - started:.2f}"


def vectors(*counts: int) -> None:
    target, rng = make_target(Task("LunarLander-v3")), np.random.default_rng(0)
    others = {write.__name__: write for write in (d4rl, robomimic, diffusion_policy, csv, parquet)}
    for count in counts or (50, 5000):
        states = rng.random((count, LENGTH + 1, 8), np.float32)
        episodes = [Episode(rows[:-1], rng.integers(4, size=LENGTH), rng.random(LENGTH), rows[-1]) for rows in states]
        dataset = save_dataset(episodes, Path("recorded"), target)
        every = np.ones(len(dataset), bool)
        for name in ("npz", "imitation", "minari", *others):
            path, cells = Path(f"{name}-{count}"), []
            if name in others:
                others[name](path, dataset)
            else:
                cells.append(f"export {seconds(write_export, name, path, dataset, every)} s")
            cells.insert(0, f"import {seconds(build_dataset, path, Path('imported'), None, target)} s")
            again = seconds(write_export, "source", Path(f"again-{path}"), Dataset(Path("imported")), every)
            cells.append(f"as source {again} s")
            say(name, f"{len(dataset):,} frames", *cells)


def cameras(episodes: int = 1000, frames: int = 20) -> None:
    """A file for each episode, as ACT writes. The pictures are blank, so that they take no room on disk."""
    (folder := Path("episodes")).mkdir()
    rng, names = np.random.default_rng(0), ["images/top", "images/wrist"]
    for i in range(episodes):
        with h5py.File(folder / f"episode_{i}.hdf5", "w") as file:
            file.update({"observations/qpos": rng.random((frames, 14)), "action": rng.random((frames, 14))})
            for name in names:
                file.create_dataset(f"observations/{name}", (frames, 480, 640, 3), np.uint8, chunks=(1, 480, 640, 3))
    for keys in (["qpos"], ["qpos", *names]):
        taken = seconds(build_dataset, folder, Path("imported"), DataSettings(observation_keys=keys))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        say(f"{episodes:,} episodes of {frames:,} frames", ", ".join(keys), f"{taken} s", f"{peak:.2f} GB")


if __name__ == "__main__":
    # Cameras go first: the peak of memory is the whole process's.
    for part in (cameras, vectors):
        if sys.argv[1:2] in ([], [part.__name__]):
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                part(*map(int, sys.argv[2:]))
