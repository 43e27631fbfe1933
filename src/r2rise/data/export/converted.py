"""Exports in other tools' formats, of the observations and actions as learners saw them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from r2rise.data.batches import IMAGE, STATE
from r2rise.data.dataset import STORE, Dataset
from r2rise.data.formats import imitation_arrow, npz
from r2rise.data.formats.arrays.cutting import Cut
from r2rise.data.observations import Encoder
from r2rise.data.recording import Piece, cut_episodes
from r2rise.data.store import Episode, read_store
from r2rise.errors import DamagedCacheError, InputError

Pieces = Sequence[Piece]


def require_fit(kind: str, encoder: Encoder) -> None:
    """A study asks before it trains anything."""
    if kind == "imitation" and encoder.images and encoder.state_keys:
        raise InputError(
            "curation.export: imitation's format cannot hold images with state. Use source, npz or minari."
        )


def _runs(dataset: Dataset, pieces: Pieces) -> Iterator[Episode]:
    try:
        yield from cut_episodes(read_store(dataset.folder / STORE), pieces)
    except (InputError, ValueError, RuntimeError, KeyError, FileNotFoundError) as error:
        raise DamagedCacheError(dataset.folder / STORE, error) from error


def _with_final_observations(runs: Iterator[Episode]) -> Iterator[Episode]:
    """T + 1 observations. Where the source never gave the last one, the last step is left out, not invented."""
    for run in runs:
        if run.final_observation is not None:
            final = np.asarray(run.final_observation)[None]
            yield run._replace(observations=np.concatenate([run.observations, final]))
        elif len(run.actions) > 1:
            yield Episode(run.observations, run.actions[:-1], None if run.rewards is None else run.rewards[:-1])


def _named_arrays(observations: np.ndarray, dataset: Dataset) -> dict[str, np.ndarray]:
    """In the environment's own layout, unless that is a dict or tuple."""
    encoder = dataset.target.encoder
    if observations.dtype.names:
        return {f"obs/{name}": observations[name] for name in (IMAGE, STATE)}
    return {"obs": encoder.decode(observations)[None] if None in encoder.parts else observations}


def write_flat(path: Path, dataset: Dataset, pieces: Pieces) -> None:
    firsts = dataset.episode_ends - dataset.episode_lengths
    runs = [np.arange(firsts[episode] + start, firsts[episode] + stop) for episode, start, stop in pieces]
    frames = np.concatenate(runs)
    arrays = {"actions": dataset.actions[frames].reshape(len(frames), -1)}
    arrays["episode_starts"] = np.isin(frames, [run[0] for run in runs])
    if dataset.rewards is not None:
        arrays["rewards"] = dataset.rewards[frames]
        arrays["episode_returns"] = np.add.reduceat(arrays["rewards"], np.flatnonzero(arrays["episode_starts"]))
    with npz.writer(path) as writer:
        for name in _named_arrays(dataset.observations(slice(1)), dataset):
            writer.array(name, None, Cut(_Observations(dataset, name), [(run[0], run[-1] + 1) for run in runs]))
        for name, values in arrays.items():
            writer.array(name, None, values)


class _Observations:
    def __init__(self, dataset: Dataset, name: str) -> None:
        self.dataset, self.name = dataset, name
        self.shape, self.dtype = (len(dataset), *self[:1].shape[1:]), self[:1].dtype

    def __getitem__(self, frames: slice) -> np.ndarray:
        return _named_arrays(self.dataset.observations(frames), self.dataset)[self.name]


def write_imitation(folder: Path, dataset: Dataset, pieces: Pieces) -> None:
    import pyarrow as pa

    require_fit("imitation", dataset.target.encoder)

    def row(run: Episode) -> Any:
        columns = _named_arrays(run.observations, dataset) | {
            "acts": run.actions,
            "infos": np.full(len(run.actions), "{}"),
        }
        columns |= {} if run.rewards is None else {"rews": run.rewards}
        cells = {name: imitation_arrow.as_cell(values) for name, values in columns.items()}
        return pa.record_batch(cells | {"terminal": [run.terminated]})

    imitation_arrow.save(folder, map(row, _with_final_observations(_runs(dataset, pieces))))


def write_minari(folder: Path, dataset: Dataset, pieces: Pieces) -> None:
    import minari
    from gymnasium import spaces
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    target = dataset.target
    space = target.encoder.raw_space

    def buffer(run: Episode) -> EpisodeBuffer:
        parts: Any = target.encoder.decode(run.observations)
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
    # JPEG would alter the images.
    storage = MinariStorage.new(folder.resolve() / "data", space, target.action_space, jpeg_encoding=False)
    metadata = {"dataset_id": "r2rise/curated-v0", "minari_version": minari.__version__}
    storage.update_metadata(metadata | ({"env_spec": target.spec} if target.spec else {}))
    storage.update_episodes(map(buffer, _with_final_observations(_runs(dataset, pieces))))
