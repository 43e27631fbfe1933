"""Other tools' datasets, recognised by content. Nothing is unpickled or imported.

A format is a module with `recognises(path)` and `read(path, step_limit)`, whose Recording can also write it. One whose
files are too large to hash on every run also has `fingerprint(path)`.
"""

import contextlib
import importlib
import os
import re
import time
from pathlib import Path
from typing import Any

from r2rise.data.formats import memory, several
from r2rise.data.formats.lerobot import hub
from r2rise.data.formats.memory import InMemory
from r2rise.data.recording import Recording, reading
from r2rise.errors import InputError
from r2rise.files import content_digest, files_in, value_digest, write_text

# Each format's module, and what users know it as. The first to recognise a path reads it.
FORMATS = {
    "lerobot": "LeRobot",
    "own_store": "r2rise's own store",
    "zarr_group": "Zarr",
    "imitation_arrow": "an imitation Arrow folder",
    "minari_folder": "Minari",
    "npz": "npz",
    "hdf5": "HDF5",
    "table": "CSV, parquet",
    "several": "a folder with a file for each episode",
}
REMEMBERED_BYTES, SETTLING_SECONDS = 256 * 2**20, 3


def locate(demos: Any) -> list[Path] | InMemory:
    """A path, a list of paths or episodes in memory, in the form that the other functions here work on."""
    if isinstance(demos, str | os.PathLike):
        demos = [demos]
    if not (isinstance(demos, list | tuple) and demos and all(isinstance(one, str | os.PathLike) for one in demos)):
        return demos if isinstance(demos, InMemory) else InMemory(demos)
    paths = [hub.download(str(one)) if hub.is_id(one) else Path(one).expanduser() for one in demos]
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    return paths


def name_of(source: list[Path] | InMemory) -> str:
    return str(source) if isinstance(source, InMemory) else ", ".join(map(str, source))


def open_dataset(demos: Any, step_limit: int | None = None) -> Recording:
    """`step_limit` is the environment's, and ends episodes in a file that flags only terminal states."""
    source = locate(demos)
    with reading(name_of(source)):
        if isinstance(source, InMemory):
            recording = memory.read(source, step_limit)
        elif len(source) == 1:
            recording = _format_of(source[0]).read(source[0], step_limit)
        else:
            names = _distinct_names(source)
            recording = several.join(source, names, lambda path: _format_of(path).read(path, step_limit), split=False)
        if not len(recording.episodes):
            raise InputError("it holds no episodes.")
    return recording


def fingerprint(demos: Any, remembered_in: Path | None = None) -> str:
    """Changes with the contents, and not with the place or the date.

    Given a folder to remember it in, a large dataset is read again only once one of its files has been touched.
    """
    source = locate(demos)
    if isinstance(source, InMemory):
        return memory.fingerprint(source)
    digests = []
    for path in source:
        with reading(path):
            digests.append(_remembered(path, remembered_in) if remembered_in else _digest(path))
    return digests[0] if len(source) == 1 else value_digest([digests, list(map(str, _distinct_names(source)))])


def _digest(path: Path) -> str:
    # A single file is hashed whole, which spares importing the libraries that recognise one.
    return getattr(_format_of(path) if path.is_dir() else None, "fingerprint", content_digest)(path)


def _remembered(path: Path, folder: Path) -> str:
    files = {str(file.absolute()): file.stat() for file in files_in(path)}
    # No program can set ctime back. But a file could still change unseen within the clock's last tick.
    settled = all(status.st_ctime < time.time() - SETTLING_SECONDS for status in files.values())
    if sum(status.st_size for status in files.values()) < REMEMBERED_BYTES or not settled:
        return _digest(path)
    note = folder / value_digest(
        {name: (s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for name, s in files.items()}
    )
    if note.is_file() and re.fullmatch("[0-9a-f]{16}", digest := note.read_text(encoding="latin-1")):
        return digest
    digest = _digest(path)
    with contextlib.suppress(OSError):
        write_text(note, digest)
    return digest


def _distinct_names(paths: list[Path]) -> list[Path]:
    """Each path's name, with as many of its folders as it takes to tell them apart."""
    parts = [Path(os.path.normpath(path.absolute())).parts[1:] for path in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        if len({each[-depth:] for each in parts}) == len(parts):
            return [Path(*each[-depth:]) for each in parts]
    raise InputError("a dataset is listed twice. List each once.")


def _format_of(path: Path) -> Any:
    for name in FORMATS:
        if (module := importlib.import_module(f"{__name__}.{name}")).recognises(path):
            return module
    known = f"r2rise reads {', '.join(FORMATS.values())}."
    if path.is_dir():
        raise InputError(f"this folder is not a dataset. {known}")
    with path.open("rb") as stream:
        first = stream.read(1)
    hint = " This looks like a pickle, which could run code: save it as npz." if first == b"\x80" else ""
    raise InputError(f"the format is unknown. {known}{hint}" if first else "the file is empty.")
