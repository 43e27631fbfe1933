"""Curated demonstrations in other tools' formats. Each unbroken run of kept frames becomes an episode."""

import itertools
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from r2rise.data.observations import Encoder
from r2rise.data.store import Episode
from r2rise.environments import Task
from r2rise.environments.simulator import Simulator
from r2rise.files import atomic, content_digest, write_json


def kept_runs(episodes: Iterable[Episode], keep: np.ndarray) -> Iterator[Episode]:
    """`keep` has a flag for each frame. A run's final observation is the one that really followed it."""
    first = 0
    for episode in episodes:
        steps = len(episode.actions)
        edges = np.flatnonzero(np.diff(keep[first : first + steps], prepend=False, append=False))
        first += steps
        for start, stop in edges.reshape(-1, 2):
            rewards = None if episode.rewards is None else episode.rewards[start:stop]
            final = episode.final_observation if stop == steps else episode.observations[stop]
            ended = episode.terminated and bool(stop == steps)
            yield Episode(episode.observations[start:stop], episode.actions[start:stop], rewards, final, ended)


def write(kind: str, path: Path, runs: Iterable[Episode], frames: int, simulator: Simulator, task: Task) -> None:
    """Write runs, of `frames` frames in all, as they come, so that memory holds only one's observations."""
    with atomic(path) as draft:
        if kind == "npz":
            _write_flat(draft, runs, frames, simulator.encoder)
        elif kind == "imitation":
            _write_imitation(draft, _with_final_observations(runs), simulator.encoder)
        else:
            _write_minari(draft, _with_final_observations(runs), simulator, task)


def _with_final_observations(runs: Iterable[Episode]) -> Iterator[Episode]:
    """T + 1 observations. Where the source never gave the last one, the last step is left out, not invented."""
    for run in runs:
        if run.final_observation is not None:
            yield run._replace(observations=np.concatenate([run.observations, run.final_observation[None]]))
        elif len(run.actions) > 1:
            yield Episode(run.observations, run.actions[:-1], None if run.rewards is None else run.rewards[:-1])


def _as_one_array(observations: np.ndarray, encoder: Encoder) -> np.ndarray:
    """In the environment's own layout, unless that is a dict or tuple."""
    return encoder.decode(observations)[None] if None in encoder.parts else observations


def _write_flat(path: Path, runs: Iterable[Episode], frames: int, encoder: Encoder) -> None:
    actions: list[np.ndarray] = []
    rewards: list[np.ndarray] = []
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        with file.open("obs.npy", "w", force_zip64=True) as stream:
            for run in runs:
                observations = _as_one_array(run.observations, encoder)
                if not actions:
                    layout = {"descr": observations.dtype.str, "shape": (frames, *observations.shape[1:])}
                    np.lib.format.write_array_header_1_0(stream, layout | {"fortran_order": False})
                stream.write(observations.tobytes())
                actions.append(run.actions.reshape(len(run.actions), -1))
                rewards += [] if run.rewards is None else [run.rewards]
        starts = [np.arange(len(part)) == 0 for part in actions]
        arrays = {"actions": np.concatenate(actions), "episode_starts": np.concatenate(starts)}
        if rewards:
            arrays |= {"rewards": np.concatenate(rewards), "episode_returns": np.array([r.sum() for r in rewards])}
        for name, array in arrays.items():
            with file.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array)


def _write_imitation(folder: Path, runs: Iterator[Episode], encoder: Encoder) -> None:
    """The folder that imitation.data.serialize.save writes, without the weight of the datasets library."""
    import pyarrow as pa

    def nested(values: np.ndarray) -> Any:
        array = pa.array(values.reshape(-1))
        for size in reversed(values.shape):
            array = pa.ListArray.from_arrays(np.arange(0, len(array) + 1, size), array)
        return array

    def row(run: Episode) -> Any:
        columns = {
            "obs": nested(_as_one_array(run.observations, encoder)),
            "acts": nested(run.actions),
            "infos": nested(np.full(len(run.actions), "{}")),
            "terminal": [run.terminated],
        }
        return pa.record_batch(columns | ({} if run.rewards is None else {"rews": nested(run.rewards)}))

    first, file = row(next(runs)), folder / "data-00000-of-00001.arrow"
    folder.mkdir()
    with pa.ipc.new_stream(str(file), first.schema) as stream:
        for batch in itertools.chain([first], map(row, runs)):
            stream.write_batch(batch)
    state = {"_data_files": [{"filename": file.name}], "_fingerprint": content_digest(file)}
    unset = dict.fromkeys(["_format_columns", "_format_type", "_split"])
    write_json(folder / "state.json", state | unset | {"_format_kwargs": {}, "_output_all_columns": False})
    write_json(folder / "dataset_info.json", {})


def _write_minari(folder: Path, runs: Iterable[Episode], simulator: Simulator, task: Task) -> None:
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    encoder = simulator.encoder
    space = spaces.Dict(encoder.parts) if isinstance(encoder.raw_space, spaces.Dict) else encoder.raw_space

    def buffer(run: Episode) -> EpisodeBuffer:
        parts: Any = encoder.decode(run.observations)
        last = np.arange(len(run.actions)) == len(run.actions) - 1
        columns: dict[str, Any] = {
            "observations": tuple(parts.values()) if isinstance(space, spaces.Tuple) else parts.get(None, parts),
            "actions": run.actions,
            "rewards": np.zeros(len(last)) if run.rewards is None else run.rewards,
            "terminations": last & run.terminated,
            "truncations": last & (not run.terminated),
        }
        return EpisodeBuffer(**columns)

    folder.mkdir()
    # A spec is given only when it alone rebuilds the environment. JPEG would alter the images.
    spec = task.spec if task.is_plain and not task.game and not task.observation_keys else None
    storage = MinariStorage.new(folder.resolve() / "data", space, simulator.action_space, spec, jpeg_encoding=False)
    storage.update_metadata({"dataset_id": "r2rise/curated-v0", "minari_version": minari.__version__})
    storage.update_episodes(map(buffer, runs))
