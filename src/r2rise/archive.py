"""Cached arrays: npz files, whose zip checksums expose truncation and corruption."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from r2rise.errors import DamagedCacheError, require_readable_version
from r2rise.files import atomic

FORMAT_VERSION = 1


def save(path: Path, facts: dict[str, Any] | None = None, /, **arrays: Any) -> None:
    """Store arrays with a JSON object of facts about them."""
    with atomic(path) as draft, draft.open("wb") as stream:
        np.savez(stream, format_version=FORMAT_VERSION, facts=json.dumps(facts or {}), allow_pickle=False, **arrays)


def load(path: Path, *names: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The facts and the named arrays, or all arrays when none is named."""
    try:
        with path.open("rb") as stream, np.load(stream) as stored:
            require_readable_version(path, int(stored["format_version"]), FORMAT_VERSION)
            wanted = names or [name for name in stored.files if name not in ("format_version", "facts")]
            return json.loads(str(stored["facts"])), {name: stored[name] for name in wanted}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, NotImplementedError) as error:
        raise DamagedCacheError(path, error) from error
