"""NumPy's npz: Stable-Baselines' flat arrays, imitation's, and what people save themselves."""

import contextlib
import logging
import math
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from r2rise import limits
from r2rise.data.formats.arrays.cutting import Cut, blocks_of
from r2rise.data.formats.arrays.names import Role, role_of
from r2rise.data.formats.arrays.tree import read_tree
from r2rise.data.recording import Recording
from r2rise.errors import InputError

# Smaller arrays are read whole, which also verifies their checksum.
STREAMED_BYTES = 64 * 2**20
SAVE_AGAIN = (
    "If the file is your own, load it with numpy.load(path, allow_pickle=True), and save its episodes as plain arrays: "
    "numpy.savez(path, obs=numpy.concatenate(obs), actions=numpy.concatenate(actions), "
    "episode_lengths=[len(a) for a in actions])"
)


def recognises(path: Path) -> bool:
    return path.is_file() and starts_with(path, b"PK")


def starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(magic)) == magic


def read(path: Path, step_limit: int | None = None, span: str = "dataset") -> Recording:
    file = zipfile.ZipFile(path)
    root: dict[str, Any] = {}
    if "policy.pth" in file.namelist():
        raise InputError("this is a stable-baselines3 policy, not demonstrations. Give it as expert.policy.")
    if any(name.endswith("data.pkl") for name in file.namelist()):
        raise InputError("this is a torch.save file: a pickle, which could run code. Save its arrays with numpy.savez.")
    arrays = {name.removesuffix(".npy"): _Member(file, name) for name in file.namelist() if name.endswith(".npy")}
    for name, array in arrays.items():
        if array.pickled and (role_of(name) in (Role.OBSERVATION, Role.ACTION, Role.REWARD) or len(arrays) == 1):
            raise InputError(f"{name} holds pickled objects, which could run code. {SAVE_AGAIN}")
        *groups, leaf = name.split("/")
        node = root
        for group in groups:
            node = node.setdefault(group, {})
        node[leaf] = array
    compressed = any(member.compress_type for member in file.infolist())
    return read_tree(root, "npz", lambda out: writer(out, compressed), step_limit, span)


class _Member:
    """An array in the file, of which only the header has been read."""

    def __init__(self, file: zipfile.ZipFile, name: str) -> None:
        self.file, self.name = file, name
        with file.open(name) as stream:
            old = np.lib.format.read_magic(stream) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            self.shape, self.fortran_order, self.dtype = read_header(stream)
            self.offset = stream.tell()
        limits.require_array_fits(self.shape, self.dtype)
        self.pickled = self.dtype.hasobject
        self.row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self.whole: Any = None
        self.stream: Any = None
        self.held, self.position = b"", 0

    def __getitem__(self, rows: Any) -> np.ndarray:
        if self.pickled:
            raise InputError(f"{self.name} holds pickled objects, which could run code. {SAVE_AGAIN}")
        if self.shape and not self.fortran_order and self.shape[0] * self.row_bytes > STREAMED_BYTES:
            start, stop, _ = rows.indices(self.shape[0])
            return np.frombuffer(self._bytes(start * self.row_bytes, stop * self.row_bytes), self.dtype).reshape(
                -1, *self.shape[1:]
            )
        if self.whole is None:
            with self.file.open(self.name) as stream:
                self.whole = np.lib.format.read_array(stream)
        return self.whole[rows]

    def _bytes(self, start: int, stop: int) -> bytes:
        """A zip member can only be read forwards, so the last block is held for a slice that overlaps it."""
        self.stream = self.stream or self.file.open(self.name)
        if self.position - len(self.held) <= start < self.position:
            self.held = self.held[start - self.position :]
        else:
            self.held, self.position = b"", self.stream.seek(self.offset + start) - self.offset
        if stop > self.position:
            self.held, self.position = self.held + self.stream.read(stop - self.position), stop
        return self.held[: stop - start]


@contextlib.contextmanager
def writer(path: Path, compressed: bool = True) -> Iterator["Writer"]:
    with zipfile.ZipFile(
        path, "w", zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED, compresslevel=1
    ) as file:
        yield Writer(file)


class Writer:
    def __init__(self, file: zipfile.ZipFile) -> None:
        self.file = file

    def group(self, path: str, attributes: Mapping[str, Any]) -> None:
        """An npz has only the slashes in its names."""

    def array(self, path: str, like: Any, values: Cut | np.ndarray | None) -> None:
        if values is not None and values.dtype.hasobject:
            logging.warning("%s is left out of the export: it cannot be cut without unpickling it.", path)
            return
        with self.file.open(f"{path}.npy", "w", force_zip64=True) as stream:
            if values is None and isinstance(like, _Member):
                with like.file.open(like.name) as source:
                    shutil.copyfileobj(source, stream)
                return
            values = like if values is None else values
            header = {"descr": np.lib.format.dtype_to_descr(values.dtype), "fortran_order": False}
            np.lib.format.write_array_header_1_0(stream, header | {"shape": tuple(map(int, values.shape))})
            for block in blocks_of(values):
                stream.write(block.tobytes())
