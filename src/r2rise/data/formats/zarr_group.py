"""Zarr, as a folder or a zip: diffusion_policy's replay buffer, and any other tree of arrays."""

import contextlib
import functools
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from r2rise.data.formats.arrays.cutting import Cut, blocks_of
from r2rise.data.formats.arrays.names import Role, role_of
from r2rise.data.formats.arrays.tree import read_tree
from r2rise.data.recording import Recording
from r2rise.errors import InputError
from r2rise.files import files_in, remove

MARKERS = (".zgroup", "zarr.json")


def recognises(path: Path) -> bool:
    if path.is_dir():
        return any((path / name).exists() for name in MARKERS)
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as file:
        return bool(set(MARKERS) & set(file.namelist()))


def read(path: Path, step_limit: int | None = None, span: str = "dataset") -> Recording:
    import zarr

    group = zarr.open_group(path if path.is_dir() else zarr.storage.ZipStore(path, mode="r"), mode="r")
    open_writer = functools.partial(_writer, version=group.metadata.zarr_format, zipped=not path.is_dir())
    try:
        root = _Group(group, path)
    except ValueError:
        # diffusion_policy keeps pictures as JPEG 2000. The codecs are slow to import, so they wait until needed.
        from imagecodecs.numcodecs import register_codecs

        register_codecs(verbose=False)
        root = _Group(group, path)
    return read_tree(root, "Zarr", open_writer, step_limit, span)


class _Group(dict[str, Any]):
    def __init__(self, group: Any, folder: Path) -> None:
        members = sorted(group.members(), key=lambda member: member[0])
        super().__init__({n: (_Array if hasattr(node, "dtype") else _Group)(node, folder) for n, node in members})
        self.attrs = dict(group.attrs)


class _Array:
    """Zarr reads a lost chunk as zeros, and Blosc reads on past the end of a cut one, so the first read checks both."""

    def __init__(self, array: Any, folder: Path) -> None:
        self.array, self.folder, self.checked = array, folder / array.path, False
        self.shape, self.dtype, self.chunks = array.shape, array.dtype, array.chunks
        role = role_of(array.path)
        # Zarr itself leaves out chunks of zeros, which flags, rewards and lone columns often are.
        measured = role in (Role.OBSERVATION, Role.STATE, Role.ACTION) or (role is None and self.shape[1:] > (1,))
        self.may_lack_chunks = not (measured and self.dtype.kind == "f")
        if "pickle" in repr((array.filters, array.compressors)).lower():
            raise InputError(f"{array.path} is stored as a pickle, which could run code. Save it as plain numbers.")

    def __getitem__(self, rows: Any) -> np.ndarray:
        if not self.checked:
            self._require_whole_chunks()
            self.checked = True
        return self.array[rows]

    def _require_whole_chunks(self) -> None:
        array = self.array
        if not self.may_lack_chunks and array.nchunks_initialized < array.nchunks:
            raise InputError(
                f"{array.path} lacks chunks, so it may be truncated: copy it again. If they are really all zeros, "
                "save it with write_empty_chunks=True."
            )
        if array.shards is None and ["blosc" in repr(codec).lower() for codec in array.compressors] == [True]:
            for file in (file for file in self.folder.rglob("[0-9]*") if file.is_file()):
                with file.open("rb") as stream:
                    declared = int.from_bytes(stream.read(16)[12:], "little")
                if declared != file.stat().st_size:
                    raise InputError(f"{file} is truncated. Copy it again.")


@contextlib.contextmanager
def _writer(path: Path, version: Any, zipped: bool) -> Iterator["_Writer"]:
    import zarr

    # A zip cannot replace a member, as writing a chunk in two parts does.
    folder = path.with_name(f"{path.name}.parts") if zipped else path
    try:
        yield _Writer(zarr.create_group(folder, zarr_format=version))
        if zipped:
            with zipfile.ZipFile(path, "w") as file:
                for part in files_in(folder):
                    file.write(part, part.relative_to(folder))
    finally:
        if zipped:
            remove(folder)


class _Writer:
    def __init__(self, root: Any) -> None:
        self.root = root

    def group(self, path: str, attributes: Mapping[str, Any]) -> None:
        (self.root.require_group(path.rstrip("/")) if path else self.root).attrs.update(attributes)

    def array(self, path: str, like: Any, values: Cut | np.ndarray | None) -> None:
        values = np.asarray(like.array[...]) if values is None else values
        storage: dict[str, Any] = {}
        if like is not None:
            like.may_lack_chunks = True  # they read as zeros in the source, and so in the copy
            source = like.array
            storage = {"attributes": dict(source.attrs), "fill_value": source.fill_value}
            if len(source.shape) == len(values.shape):
                storage |= {"chunks": source.chunks, "shards": source.shards}
            # Encoding pictures again would change them, so they get the lossless default.
            if not any("imagecodecs" in type(codec).__module__ for codec in source.compressors):
                storage |= {"compressors": source.compressors or None, "filters": source.filters or None}
        array = self.root.create_array(
            path, shape=values.shape, dtype=values.dtype, config={"write_empty_chunks": True}, **storage
        )
        if not values.shape:
            array[...] = values
            return
        row = 0
        for block in _whole_chunks(blocks_of(values), (array.shards or array.chunks)[0]):
            array[row : row + len(block)] = block
            row += len(block)


def _whole_chunks(blocks: Iterator[np.ndarray], chunk: int) -> Iterator[np.ndarray]:
    """The same rows in blocks that end where chunks do, so that each chunk is compressed once."""
    waiting: list[np.ndarray] = []
    for block in blocks:
        waiting.append(block)
        if (count := sum(map(len, waiting))) >= chunk:
            ready, rest = np.split(np.concatenate(waiting), [count - count % chunk])
            yield ready
            waiting = [rest]
    if sum(map(len, waiting)):
        yield np.concatenate(waiting)
