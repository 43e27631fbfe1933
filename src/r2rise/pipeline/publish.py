"""Copies of cached files under readable names, which are never left stale.

Beside each copy is a receipt that names its source and content. Snakemake's own records play no part.
"""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from r2rise.errors import ERROR_PREFIX, DamagedCacheError
from r2rise.files import atomic, content_digest, files_in, remove, value_digest, write_json, write_text
from r2rise.pipeline.paths import CACHE

RECEIPTS, STAMPS = CACHE / "receipts", CACHE / "stamps"
SEAL = ".checksums.json"


def seal(folder: Path) -> None:
    """Note the checksums of a finished job's files: a table, unlike an npz, cannot show that it is damaged."""
    files = (path for path in folder.iterdir() if path.suffix != ".txt" and not path.name.startswith("."))
    write_json(folder / SEAL, {path.name: content_digest(path) for path in files})


def discard(error: DamagedCacheError) -> str:
    """Make way for recomputing a damaged file, and say so."""
    if not error.path.is_relative_to(CACHE):
        return f"{error}. Install r2rise again."
    remove(error.path)
    return f"{error}. It has been removed: run the same command again to recompute it."


def publish(source: Path, target: Path) -> None:
    digest = content_digest(source)
    if _read(source.with_name(SEAL)).get(source.name, digest) != digest:
        raise DamagedCacheError(source, "wrong checksum")
    with atomic(target) as draft:
        shutil.copytree(source, draft) if source.is_dir() else shutil.copyfile(source, draft)
    write_json(_receipt(target), {"target": str(target), "source": str(source), "digest": digest})


def is_current(source: Path, target: Path) -> bool:
    receipt = _read(_receipt(target))
    return target.exists() and receipt.get("source") == str(source) and receipt.get("digest") == content_digest(target)


def stamp(source: Path, target: Path) -> Path:
    """An input for the publishing job that is newer than the target exactly when the target is stale."""
    path, moment = STAMPS / value_digest(str(target)), 0.0
    if target.exists() and not is_current(source, target):
        files = [target, *(target.iterdir() if target.is_dir() else ())]
        moment = max(time.time(), *(file.stat().st_mtime + 0.001 for file in files))
    if moment or not path.exists() or path.stat().st_mtime:
        # Snakemake overlooks a newer input whose content is the same.
        write_text(path, str(time.time_ns()))
        os.utime(path, (moment, moment))
    return path


def withdraw_stale(published: Mapping[Path, Path], folders: Iterable[Path]) -> None:
    """Remove copies made under other settings, so that a folder never mixes two. The cache still has them."""
    folders = list(folders)
    for path in files_in(RECEIPTS):
        if not (receipt := _read(path)):
            continue
        source, target = Path(receipt["source"]), Path(receipt["target"])
        ours = target in published or any(target.is_relative_to(folder) for folder in folders)
        if ours and published.get(target) != source and source.exists() and is_current(source, target):
            remove(target)
            path.unlink()


def _receipt(target: Path) -> Path:
    return RECEIPTS / f"{value_digest(str(target))}.json"


def _read(receipt: Path) -> dict[str, str]:
    try:
        return json.loads(receipt.read_bytes())
    except (OSError, ValueError):
        return {}


if __name__ == "__main__":
    try:
        publish(*map(Path, sys.argv[1:]))
    except DamagedCacheError as error:
        sys.exit(f"{ERROR_PREFIX}{discard(error)}")
    except OSError as error:
        sys.exit(f"{ERROR_PREFIX}cannot write {sys.argv[2]}: {error}")
