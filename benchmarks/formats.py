"""Seconds to export and to import each format, for a small and a large set of vectors, without the workflow's start."""

import contextlib
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import zarr

from benchmarks.harness import say
from r2rise.data import export
from r2rise.data.conform import conform
from r2rise.data.dataset import unpack
from r2rise.data.formats import open_dataset
from r2rise.data.store import Episode, read_store, write_store
from r2rise.environments import Task, make_simulator

TASK, LENGTH = Task("LunarLander-v3"), 200


def exported(kind: str, path: Path, episodes: list[Episode]) -> None:
    export.write(kind, path, episodes, len(episodes) * LENGTH, make_simulator(TASK), TASK)


def d4rl(path: Path, episodes: list[Episode]) -> None:
    with h5py.File(path, "w") as file:
        file["observations"] = np.concatenate([episode.observations for episode in episodes])
        file["actions"] = np.concatenate([episode.actions for episode in episodes])
        file["terminals"] = np.arange(1, len(episodes) * LENGTH + 1) % LENGTH == 0


def robomimic(path: Path, episodes: list[Episode]) -> None:
    with h5py.File(path, "w") as file:
        for i, episode in enumerate(episodes):
            file.update({f"data/demo_{i}/obs/state": episode.observations, f"data/demo_{i}/actions": episode.actions})


def diffusion_policy(path: Path, episodes: list[Episode]) -> None:
    group = zarr.create_group(path, zarr_format=2)
    group.create_array("data/state", data=np.concatenate([episode.observations for episode in episodes]))
    group.create_array("data/action", data=np.concatenate([episode.actions for episode in episodes]))
    group.create_array("meta/episode_ends", data=np.arange(1, len(episodes) + 1) * LENGTH)


def load(path: Path) -> None:
    write_store(Path("store"), conform(open_dataset(path), make_simulator(TASK), TASK, None), TASK.id)
    unpack(read_store(Path("store")), Path("unpacked"))


def seconds(work: Callable[..., None], *arguments: object) -> str:
    started = time.perf_counter()
    work(*arguments)
    return f"{time.perf_counter() - started:.2f}"


def main() -> None:
    exports = {name: partial(exported, name) for name in ("npz", "imitation", "minari")}
    writers = exports | {write.__name__: write for write in (d4rl, robomimic, diffusion_policy)}
    rng = np.random.default_rng(0)
    for count in (50, 5000):
        vectors = rng.random((count, LENGTH + 1, 8), np.float32)
        episodes = [Episode(rows[:-1], rng.integers(4, size=LENGTH), rng.random(LENGTH), rows[-1]) for rows in vectors]
        for name, write in writers.items():
            writing = seconds(write, path := Path(f"{name}-{count}.npz"), episodes)
            say(
                name,
                f"{count * LENGTH:,} frames",
                f"import {seconds(load, path)} s",
                *[f"export {writing} s"] * (name in exports),
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
