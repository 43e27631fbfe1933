"""Cached arrays: npz files, whose zip checksums expose truncation and corruption."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from r2rise.errors import DamagedCacheError, require_readable_version
from r2rise.files import atomic

FORMAT_VERSION = 1
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, RuntimeError, OSError)


def save(path: Path, facts: dict[str, Any] | None = None, /, **arrays: Any) -> None:
    """Store arrays with a JSON object of facts about them."""
    with atomic(path) as draft, draft.open("wb") as stream:
        np.savez(stream, format_version=FORMAT_VERSION, facts=json.dumps(facts or {}), allow_pickle=False, **arrays)


def load(path: Path, *names: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The facts and the named arrays, or all arrays when none is named."""
    with path.open("rb") as stream:
        try:
            file = zipfile.ZipFile(stream)

            def read(name: str) -> np.ndarray:
                # numpy.load stops where an array's header says, which can be short of the checksum.
                return np.lib.format.read_array(io.BytesIO(file.read(f"{name}.npy")))

            require_readable_version(path, int(read("format_version")), FORMAT_VERSION)
            facts = json.loads(str(read("facts")))
            stored = [name.removesuffix(".npy") for name in file.namelist()]
            return facts, {name: read(name) for name in names or stored if name not in ("format_version", "facts")}
        except DAMAGE as error:
            raise DamagedCacheError(path, error) from error
