"""Copying cached files to readable names, without losing a result or anything that a user wrote.

A study's folder holds one manifest, which says where each copy came from and what it held.
"""

import contextlib
import dataclasses
import fcntl
import itertools
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from r2rise.errors import DamagedCacheError, require_readable_version
from r2rise.files import atomic, content_digest, remove, write_text
from r2rise.pipeline.nodes import RECORD

MANIFEST, FORMAT_VERSION = ".manifest.json", 1


class Copy(BaseModel):
    source: str
    digest: str


class Origin(BaseModel):
    """What one environment's results were made from."""

    # The fingerprint of the user's data, or nothing for a recording.
    data: str
    # The cached folders that `r2rise cache --clean` spares.
    uses: list[str]


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    copies: dict[str, Copy] = {}
    # By the name of the environment's folder.
    origins: dict[str, Origin] = {}
    # Of the run that started last, whether or not it finished: its cached folders, and its settings, files and code.
    started: list[str] = []
    inputs: dict[str, str] = {}

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """Without a manifest, every file counts as the user's."""
        try:
            manifest = cls.model_validate_json((folder / MANIFEST).read_bytes())
        except (FileNotFoundError, ValidationError):
            return cls()
        require_readable_version(folder / MANIFEST, manifest.format_version, FORMAT_VERSION)
        return manifest

    def write(self, folder: Path) -> None:
        write_text(folder / MANIFEST, self.model_dump_json(indent=1))


@dataclasses.dataclass
class Edition:
    """What a study's folder should hold: for each readable name, the cached file that it is a copy of."""

    sources: dict[str, Path]
    origins: dict[str, Origin]

    def is_current(self, name: str, folder: Path, manifest: Manifest) -> bool:
        copy = manifest.copies.get(name)
        return copy is not None and copy.source == _short(self.sources[name]) and (folder / name).exists()

    def outdated(self, folder: Path, manifest: Manifest) -> list[str]:
        """The files that this edition displaces. Another environment's are none of its business."""
        others = manifest.origins.keys() - self.origins.keys()
        ours = [name for name in manifest.copies if name.split("/")[0] not in others]
        present = (name for name in dict.fromkeys([*ours, *self.sources]) if (folder / name).exists())
        return [name for name in present if name not in self.sources or not self.is_current(name, folder, manifest)]

    def has_other_data(self, manifest: Manifest) -> bool:
        shared = self.origins.keys() & manifest.origins.keys()
        return (
            any(self.origins[env].data != manifest.origins[env].data for env in shared)
            if shared
            else bool(manifest.origins)
        )


@contextlib.contextmanager
def editing(folder: Path) -> Iterator[Manifest]:
    """The folder's manifest, for one process at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # not every file system has locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield Manifest.read(folder)
    finally:
        os.close(descriptor)


def publish(folder: Path, edition: Edition, *, only_adding: bool = False) -> list[str]:
    """Copy what the cache holds of an edition, and give back what the user should be told.

    Every copy is made before any file changes. `only_adding` does nothing if earlier results would be displaced.
    """
    with editing(folder) as manifest, contextlib.ExitStack() as drafts:
        outdated = edition.outdated(folder, manifest)
        if outdated and only_adding:
            return []
        for parent in {(folder / name).parent for name in edition.sources}:
            for leftover in list(parent.glob(".draft-*")):
                remove(leftover)
        copies = {}
        for name, source in edition.sources.items():
            if not edition.is_current(name, folder, manifest) and source.exists():
                draft = drafts.enter_context(atomic(folder / name))
                shutil.copytree(source, draft) if source.is_dir() else shutil.copyfile(source, draft)
                copies[name] = Copy(source=_short(source), digest=content_digest(draft))
                if _checksum(source) not in (None, copies[name].digest):
                    raise DamagedCacheError(source, "wrong checksum")
        other_data = edition.has_other_data(manifest)
        # An untouched copy with a replacement is simply replaced.
        kept = [name for name in outdated if other_data or name not in copies or not _untouched(name, folder, manifest)]
        notes = [_set_aside(kept, folder, manifest, other_data=other_data)] if kept else []
        drafts.close()
        manifest.copies = {name: copy for name, copy in manifest.copies.items() if (folder / name).exists()} | copies
        manifest.origins |= edition.origins
        manifest.write(folder)
    return notes


def edited(folder: Path) -> list[Path]:
    """The copies that the user has changed."""
    manifest = Manifest.read(folder)
    present = (name for name in manifest.copies if (folder / name).exists())
    return [folder / name for name in present if not _untouched(name, folder, manifest)]


def _short(source: Path) -> str:
    """The same wherever the cache is."""
    return "/".join(source.parts[-3:])


def _checksum(source: Path) -> str | None:
    for folder in source.parents[:2]:
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError):
            return json.loads((folder / RECORD).read_bytes())["checksums"][source.relative_to(folder).as_posix()]
    return None


def _untouched(name: str, folder: Path, manifest: Manifest) -> bool:
    return name in manifest.copies and manifest.copies[name].digest == content_digest(folder / name)


def _set_aside(names: list[str], folder: Path, manifest: Manifest, *, other_data: bool) -> str:
    folder = folder.resolve()
    places = (folder.with_name(f"{folder.name}.earlier") / str(number) for number in itertools.count(1))
    place = next(place for place in places if not place.exists())
    Manifest(origins=manifest.origins).write(place)
    for name in names:
        (place / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder / name, place / name)
    if other_data:
        return f"The results for the earlier dataset have moved to {place}. Give each dataset a `name` of its own."
    listed = ", ".join(sorted({Path(name).name for name in names}))
    return f"Files that you had changed, or that no longer belong to the study, have moved to {place}: {listed}."
