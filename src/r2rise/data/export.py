"""Curated demonstrations, in the source's own layout or another tool's. Each unbroken run of frames is an episode."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from r2rise.data.batches import IMAGE, STATE
from r2rise.data.dataset import STORE, Dataset
from r2rise.data.formats import imitation_arrow, minari_folder, npz, open_dataset
from r2rise.data.formats.arrays.cutting import Cut
from r2rise.data.recording import Piece, Recording, cut_episodes, kept_pieces
from r2rise.data.store import Episode, read_store
from r2rise.errors import DamagedCacheError, InputError
from r2rise.files import atomic, write_json

Pieces = Sequence[Piece]


class Export(NamedTuple):
    # The published name. `{suffix}` is the source's.
    name: str
    write: Callable[[Path, Dataset, Pieces], None]


def published_name(kind: str, demos: Any) -> str:
    return EXPORTS[kind].name.format(suffix=source_suffix(demos))


def source_suffix(demos: Any) -> str:
    """`demos` is None for recorded demonstrations."""
    paths = [demos] if isinstance(demos, str | Path) else demos
    if not (isinstance(paths, list | tuple) and paths and isinstance(paths[0], str | Path)):
        return ".zarr" if demos is None else ".npz"
    suffix = re.search(r"(\.zarr)?\.[a-zA-Z][a-zA-Z0-9]{0,7}$", name := Path(paths[0]).name)
    return suffix[0] if suffix and len(paths) == 1 and name != minari_folder.EPISODES else ""


def write_export(kind: str, path: Path, dataset: Dataset, keep: np.ndarray) -> None:
    """`keep` has a flag for each frame. Episodes are written as they are read, so memory holds only one."""
    if not np.any(keep):
        raise InputError("no frame is kept, so there is nothing to export.")
    with atomic(path) as draft:
        EXPORTS[kind].write(draft, dataset, kept_pieces(dataset.episode_ends, keep))


def kept_episodes(lengths: np.ndarray, pieces: Pieces) -> list[int]:
    """The episodes of which at least half is kept."""
    episodes, starts, stops = np.array(pieces, int).reshape(-1, 3).T
    return np.flatnonzero(2 * np.bincount(episodes, stops - starts, len(lengths)) >= lengths).tolist()


def write_mask(path: Path, lengths: np.ndarray, pieces: Pieces) -> None:
    ends = np.cumsum(lengths)
    keep = np.zeros(ends[-1], bool)
    for episode, start, stop in pieces:
        first = ends[episode] - lengths[episode]
        keep[first + start : first + stop] = True
    with path.open("wb") as stream:
        np.savez_compressed(stream, keep=keep, episode_ends=ends)


def write_episode_list(folder: Path, source: Recording, lengths: np.ndarray, pieces: Pieces) -> None:
    episodes = kept_episodes(lengths, pieces)
    write_json(folder / "episodes.json", episodes)
    if source.write_with_list:
        source.write_with_list(folder / "with_filter_key.hdf5", episodes)


def _source(dataset: Dataset) -> Recording:
    if dataset.source is None and "format" in dataset.facts:
        raise InputError("the demonstrations have moved or changed since they were read. Run the same command again.")
    return open_dataset(dataset.source or dataset.folder / STORE, dataset.facts["target"]["step_limit"])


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


def _write_flat(path: Path, dataset: Dataset, pieces: Pieces) -> None:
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


def _write_imitation(folder: Path, dataset: Dataset, pieces: Pieces) -> None:
    import pyarrow as pa

    if dataset.images and dataset.state is not None:
        raise InputError(
            "curation.export: imitation's format cannot hold images with state. Use source, npz or minari."
        )

    def row(run: Episode) -> Any:
        columns = _named_arrays(run.observations, dataset) | {
            "acts": run.actions,
            "infos": np.full(len(run.actions), "{}"),
        }
        columns |= {} if run.rewards is None else {"rews": run.rewards}
        cells = {name: imitation_arrow.as_cell(values) for name, values in columns.items()}
        return pa.record_batch(cells | {"terminal": [run.terminated]})

    imitation_arrow.save(folder, map(row, _with_final_observations(_runs(dataset, pieces))))


def _write_minari(folder: Path, dataset: Dataset, pieces: Pieces) -> None:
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


EXPORTS = {
    "source": Export("curated-source{suffix}", lambda path, dataset, pieces: _source(dataset).write(path, pieces)),
    "npz": Export("curated.npz", _write_flat),
    "imitation": Export("curated-imitation", _write_imitation),
    "minari": Export("curated-minari", _write_minari),
    "mask": Export("curated-mask.npz", lambda path, dataset, pieces: write_mask(path, dataset.episode_lengths, pieces)),
    "episodes": Export(
        "curated-episodes",
        lambda path, dataset, pieces: write_episode_list(path, _source(dataset), dataset.episode_lengths, pieces),
    ),
}


def kept_runs(episodes: Any, keep: np.ndarray) -> Iterator[Episode]:
    """Until the workflow calls write_export."""
    episodes = list(episodes)
    return cut_episodes(episodes, kept_pieces(np.cumsum([len(episode.actions) for episode in episodes]), keep))


def write(kind: str, path: Path, runs: Any, frames: int, simulator: Any, task: Any) -> None:
    """Until the workflow calls write_export."""
    import tempfile

    from r2rise.data.build import save_dataset
    from r2rise.data.target import Target

    with tempfile.TemporaryDirectory() as folder:
        dataset = save_dataset(
            runs, Path(folder), Target(simulator.encoder, simulator.action_space, spec=task.spec.to_json())
        )
        write_export(kind, path, dataset, np.ones(frames, bool))
