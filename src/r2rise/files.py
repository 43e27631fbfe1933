"""Writing files so that a kill or a full disk never leaves half of one, and naming things by content."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def files_in(path: Path) -> list[Path]:
    """The file itself, or the files below a folder, without those that tools hide there."""
    if not path.is_dir():
        return [path]
    visible = (p for p in path.rglob("*") if p.name not in (".snakemake_timestamp", ".DS_Store"))
    return sorted(p for p in visible if p.is_file())


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name for a file or folder, which becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{os.getpid()}-{path.name}")
    remove(draft)
    try:
        yield draft
        if path.is_dir():
            remove(path)
        draft.replace(path)
    finally:
        remove(draft)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False, ensure_ascii=False) + "\n")


def content_digest(path: Path) -> str:
    """Hash of a file's bytes, or of the names and bytes in a folder."""
    parts = []
    for file in files_in(path):
        with file.open("rb") as stream:
            parts.append((file.relative_to(path).as_posix(), hashlib.file_digest(stream, "sha256").hexdigest()))
    return value_digest(parts)


def value_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
