"""Writing an audit's files without destroying anything that a user wrote there."""

import itertools
import json
from collections.abc import Callable, Mapping
from pathlib import Path

from r2rise.errors import InputError
from r2rise.files import atomic, content_digest, write_json

# The digest of each file as it was last written, by which a user's edits are told.
WRITTEN = ".written.json"
# What a study of the same name and data shows of the audit.
REASONS = ".reasons.json"


def write_reasons(folder: Path, fingerprint: str, reasons: list[str]) -> None:
    write_json(folder / REASONS, {"dataset": fingerprint, "reasons": reasons})


def read_reasons(folder: Path, fingerprint: str | None) -> list[str]:
    """Each episode's reason for a flag, or no list at all unless the audit was of the data with this fingerprint."""
    try:
        saved = json.loads((folder / REASONS).read_bytes())
    except (OSError, ValueError):
        return []
    return saved["reasons"] if saved["dataset"] == fingerprint else []


def write_files(folder: Path, writers: Mapping[str, Callable[[Path], object]]) -> list[Path]:
    """Each writer is given a path. A file that someone has changed is first moved aside: those places are returned."""
    try:
        written = json.loads((folder / WRITTEN).read_bytes())
    except (OSError, ValueError):
        written = {}
    moved = []
    try:
        for name, write in writers.items():
            path = folder / name
            with atomic(path) as draft:
                write(draft)
                if path.exists() and content_digest(path) != written.get(name):
                    free = (path.with_stem(f"{path.stem}.edited-{number}") for number in itertools.count(1))
                    moved.append(path.rename(next(aside for aside in free if not aside.exists())))
            written[name] = content_digest(path)
            write_json(folder / WRITTEN, written)
    except OSError as error:
        raise InputError(f"cannot write to {folder} ({error}). Free some space, or choose another folder.") from error
    return moved
