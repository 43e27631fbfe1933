"""Other tools' datasets, recognised by content and read as raw episodes. Nothing is unpickled or imported."""

import contextlib
import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from r2rise import limits
from r2rise.data.store import Episode, read_store, split_rows
from r2rise.errors import InputError

KNOWN = (
    "flat npz, imitation npz, an imitation Arrow folder, a Minari folder, robomimic or D4RL HDF5, "
    "diffusion_policy Zarr and r2rise's own store"
)
OBSERVATIONS, ACTIONS, REWARDS = ("obs", "observations"), ("actions", "acts", "action"), ("rewards", "rews", "reward")
TERMINAL, TIMEOUT = ("terminals", "terminations", "dones"), ("timeouts", "truncations")


class Recording(NamedTuple):
    """An episode's observations are an array, or a mapping of arrays, with T or T + 1 rows.

    Its final observation, if given apart, is a batch of one.
    """

    path: Path
    format: str
    episodes: Iterator[Episode]


def open_dataset(path: Path) -> Recording:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    with _reading(path):
        name, episodes = _open_folder(path) if path.is_dir() else _open_file(path)
    return Recording(path, name, _guarded(path, episodes))


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # each library has its own kinds
        raise InputError(f"{path} cannot be read ({error!r}). It may be truncated: copy or save it again.") from error


def _guarded(path: Path, episodes: Iterator[Episode]) -> Iterator[Episode]:
    with _reading(path):
        first = next(episodes, None)
        if first is None:
            raise InputError("it holds no episodes.")
        yield first
        yield from episodes


def _open_folder(path: Path) -> tuple[str, Iterator[Episode]]:
    if (path / "state.json").exists():
        return "imitation Arrow", _imitation_arrow(path)
    for folder in (path / "data", path):
        if (folder / "metadata.json").exists():
            return "Minari", _minari(folder)
    if (path / "zarr.json").exists() or (path / ".zgroup").exists():
        return _open_zarr(path)
    raise InputError(f"this folder is not a dataset. r2rise reads {KNOWN}.")


def _open_file(path: Path) -> tuple[str, Iterator[Episode]]:
    with path.open("rb") as stream:
        magic = stream.read(2)
    if magic == b"PK":
        with zipfile.ZipFile(path) as file:
            names = file.namelist()
        if {".zgroup", "zarr.json"} & set(names):
            return _open_zarr(path)
        if "policy.pth" in names:
            raise InputError("this is a stable-baselines3 policy, not demonstrations. Give it as expert.policy.")
        arrays = _Npz(path)
        return ("imitation npz", _imitation_npz(arrays)) if "indices" in arrays else ("flat npz", _flat(arrays))
    import h5py

    if not h5py.is_hdf5(path):
        hint = " This looks like a pickle, which could run code: save it as npz." if magic[:1] == b"\x80" else ""
        raise InputError(f"the format is unknown. r2rise reads {KNOWN}.{hint}" if magic else "the file is empty.")
    hdf5 = _open_hdf5(path)
    if "episode_0" in hdf5 and path.with_name("metadata.json").exists():
        return "Minari", _minari(path.parent)
    return ("robomimic HDF5", _robomimic(hdf5["data"])) if "data" in hdf5 else ("D4RL HDF5", _flat(hdf5))


def _open_hdf5(path: Path) -> Any:
    import h5py

    file = h5py.File(path, "r")
    file.visititems(
        lambda _, item: limits.require_array_fits(item.shape or (), item.dtype) if hasattr(item, "shape") else None
    )
    return file


def _open_zarr(path: Path) -> tuple[str, Iterator[Episode]]:
    import zarr

    group: Any = zarr.open_group(path if path.is_dir() else zarr.storage.ZipStore(path, mode="r"), mode="r")
    if "r2rise_format_version" in group.attrs:
        batched = (
            e._replace(final_observation=None if e.final_observation is None else e.final_observation[None])
            for e in read_store(path)
        )
        return "r2rise store", batched
    if "meta/episode_ends" not in group:
        raise InputError("this Zarr group has no meta/episode_ends, so it is not in diffusion_policy's layout.")
    arrays = dict(group["data"].arrays()) | {"episode_ends": group["meta/episode_ends"]}
    for array in arrays.values():
        limits.require_array_fits(array.shape, array.dtype)
        if "pickle" in str(array.metadata.to_dict()).lower():
            raise InputError(f"{array.path} is stored as a pickle, which could run code. Save it as plain numbers.")
        _require_whole_chunks(path / array.path, array)
    others = {name: array for name, array in arrays.items() if name not in (*ACTIONS, *REWARDS, "episode_ends")}
    return "diffusion_policy Zarr", _flat(arrays | {"obs": others})


def _require_whole_chunks(folder: Path, array: Any) -> None:
    """Zarr reads a lost chunk as zeros, and Blosc reads on past the end of a cut one."""
    if array.dtype.kind == "f" and array.basename not in REWARDS and array.nchunks_initialized < array.nchunks:
        raise InputError(
            f"{array.path} lacks chunks, so it may be truncated: copy it again. If they are really all zeros, "
            "save it with write_empty_chunks=True."
        )
    if array.shards is None and ["blosc" in repr(codec).lower() for codec in array.compressors] == [True]:
        for file in folder.rglob("[0-9]*"):
            if file.is_file():
                with file.open("rb") as stream:
                    declared = int.from_bytes(stream.read(16)[12:], "little")
                if declared != file.stat().st_size:
                    raise InputError(f"{file} is truncated. Copy it again.")


class _Npz(Mapping[str, np.ndarray]):
    """Arrays read on demand, each after a look at the size and type that it declares."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with zipfile.ZipFile(path) as file:
            self.names = [name.removesuffix(".npy") for name in file.namelist()]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> np.ndarray:
        with zipfile.ZipFile(self.path) as file, file.open(f"{name}.npy") as stream:
            old = np.lib.format.read_magic(stream) == (1, 0)
            shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(
                stream
            )
            limits.require_array_fits(shape, dtype)
            if dtype.hasobject:
                raise InputError(
                    f"{name} holds pickled objects, which could run code. Save it as one array of numbers."
                )
            stream.seek(0)
            return np.lib.format.read_array(stream)


def _find(arrays: Mapping[str, Any], names: tuple[str, ...], *, required: bool = False) -> Any:
    found = next((arrays[name] for name in names if name in arrays), None)
    if found is None and required:
        raise InputError(f"it has no array named {' or '.join(names)}, only {list(arrays)[:20]}. Rename one.")
    return found


def _episode_ends(arrays: Mapping[str, Any], frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Where episodes end, and which of them terminated."""

    def flags(names: tuple[str, ...]) -> np.ndarray | None:
        if (values := _find(arrays, names)) is None:
            return None
        values = values[:].reshape(-1)
        if len(values) != frames or not np.isin(values, (0, 1)).all():
            raise InputError(
                f"{'/'.join(n for n in names if n in arrays)} must have a 0 or 1 for each of {frames} actions."
            )
        return values.astype(bool)

    starts, terminal, timeout = flags(("episode_starts",)), flags(TERMINAL), flags(TIMEOUT)
    if "episode_ends" in arrays:
        ends = arrays["episode_ends"][:].reshape(-1)
        if (
            ends.dtype.kind not in "iu"
            or not len(ends)
            or ends[-1] != frames
            or (np.diff(ends.astype(int), prepend=0) < 0).any()
        ):
            raise InputError(f"episode_ends must be whole numbers that rise to the number of actions, {frames}.")
    elif starts is not None:
        ends = np.append(np.flatnonzero(starts[1:]) + 1, frames)
    elif given := [values for values in (terminal, timeout) if values is not None]:
        ends = np.append(np.flatnonzero(np.any(given, axis=0)[:-1]) + 1, frames)
    else:
        raise InputError("nothing marks its episodes. Add episode_starts, true at each episode's first frame.")
    return ends.astype(int), np.zeros(len(ends), bool) if terminal is None else terminal[ends - 1]


def _flat(arrays: Mapping[str, Any]) -> Iterator[Episode]:
    observations, actions = _find(arrays, OBSERVATIONS, required=True), _find(arrays, ACTIONS, required=True)
    if frames := actions.shape[0]:
        ends, terminated = _episode_ends(arrays, frames)
        following = _find(arrays, ("next_observations", "next_obs"))
        yield from _cut(observations, actions, _find(arrays, REWARDS), ends, terminated, following)


def _imitation_npz(arrays: Mapping[str, Any]) -> Iterator[Episode]:
    actions = _find(arrays, ACTIONS, required=True)
    ends = np.append(arrays["indices"], len(actions)).astype(int)
    terminated = arrays["terminal"] if "terminal" in arrays else np.zeros(len(ends), bool)
    yield from _cut(_find(arrays, OBSERVATIONS, required=True), actions, _find(arrays, REWARDS), ends, terminated)


def _cut(
    observations: Any, actions: Any, rewards: Any, ends: np.ndarray, terminated: np.ndarray, following: Any = None
) -> Iterator[Episode]:
    def rows(name: str, array: Any, *, extra: bool = False) -> Iterator[Any]:
        if array is None:
            return iter([None] * len(ends))
        if not hasattr(array, "shape"):
            parts = {key: rows(f"{name}/{key}", array[key], extra=extra) for key in array}
            return ({key: next(part) for key, part in parts.items()} for _ in ends)
        if extra and array.shape[0] == ends[-1] + len(ends):
            return split_rows(array, ends + np.arange(1, len(ends) + 1))
        if array.shape[0] != ends[-1]:
            also = f", or {ends[-1] + len(ends)} with each episode's last observation" if extra else ""
            raise InputError(
                f"{name} has {array.shape[0]} rows, but there are {ends[-1]} actions. It needs as many{also}."
            )
        return split_rows(array, ends)

    columns = (rows("obs", observations, extra=True), rows("actions", actions), rows("rewards", rewards))
    for seen, done, paid, after, over in zip(*columns, rows("next_obs", following), terminated, strict=True):
        yield Episode(seen, done, paid, _last_row(after), bool(over))


def _last_row(rows: Any) -> Any:
    """Kept as a batch of one, like the observations that it will be joined to."""
    if rows is None:
        return None
    return rows[-1:] if hasattr(rows, "shape") else {key: _last_row(rows[key]) for key in rows}


def _robomimic(data: Any) -> Iterator[Episode]:
    for name in sorted(data, key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)]):
        demo = data[name]
        rewards, dones = _find(demo, REWARDS), _find(demo, TERMINAL)
        yield Episode(
            _find(demo, OBSERVATIONS, required=True),
            _find(demo, ACTIONS, required=True)[:],
            None if rewards is None else rewards[:],
            _last_row(demo.get("next_obs")),
            dones is not None and bool(np.any(dones[-1:])),
        )


def _imitation_arrow(folder: Path) -> Iterator[Episode]:
    import pyarrow as pa

    def array(nested: Any) -> np.ndarray:
        values, shape = nested.values, [len(nested.values)]
        while hasattr(values.type, "value_type"):
            shape.append(len(values[0]) if len(values) else 0)
            values = values.flatten()
        return values.to_numpy(zero_copy_only=False).reshape(shape)

    for file in json.loads((folder / "state.json").read_bytes())["_data_files"]:
        for batch in pa.ipc.open_stream(pa.memory_map(str(folder / Path(file["filename"]).name))):
            for row in range(len(batch)):
                rewards = array(batch["rews"][row]) if "rews" in batch.column_names else None
                yield Episode(
                    array(batch["obs"][row]), array(batch["acts"][row]), rewards, None, batch["terminal"][row].as_py()
                )


def _minari(folder: Path) -> Iterator[Episode]:
    from minari.dataset.minari_storage import MinariStorage

    if not {"observation_space", "action_space"} <= set(MinariStorage.read_raw_metadata(folder)):
        # Minari would import and build whatever environment the file names.
        raise InputError("metadata.json lacks the observation and action spaces. Save it again with a current Minari.")
    for file in folder.glob("*.hdf5"):
        _open_hdf5(file).close()
    storage = MinariStorage.read(folder)
    for episode in storage.get_episodes(range(storage.total_episodes)):
        observations = episode["observations"]
        observations = dict(enumerate(observations)) if isinstance(observations, tuple) else observations
        yield Episode(
            observations, episode["actions"], episode["rewards"], None, bool(episode["terminations"][-1:].any())
        )
