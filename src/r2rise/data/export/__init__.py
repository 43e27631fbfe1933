"""Curated demonstrations, in the source's own layout or another tool's. Each unbroken run of frames is an episode."""

import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from r2rise.data.dataset import STORE, Dataset
from r2rise.data.export import converted
from r2rise.data.formats import locate, minari_folder, name_of, open_dataset
from r2rise.data.lists import KeepList
from r2rise.data.recording import Piece, Recording, kept_pieces, reading
from r2rise.errors import InputError
from r2rise.files import atomic, write_json


class Selection(NamedTuple):
    """The frames to keep, and the two forms of the data. An export opens only the one that it needs."""

    keep: np.ndarray
    episode_ends: np.ndarray
    source: Callable[[], Recording]
    dataset: Callable[[], Dataset]

    @property
    def pieces(self) -> list[Piece]:
        return kept_pieces(self.episode_ends, self.keep)

    @property
    def episodes(self) -> list[int]:
        return kept_episodes(np.diff(self.episode_ends, prepend=0), self.pieces)


class Export(NamedTuple):
    # The published name. `{suffix}` is the source's.
    name: str
    write: Callable[[Path, Selection], None]


def _write_mask(path: Path, kept: Selection) -> None:
    with path.open("wb") as stream:
        np.savez_compressed(stream, keep=kept.keep, episode_ends=kept.episode_ends)


def _write_episode_list(folder: Path, kept: Selection) -> None:
    source = kept.source()
    write_json(folder / "episodes.json", own_numbers(source, kept.episodes))
    if source.write_with_list:
        source.write_with_list(folder / "with_filter_key.hdf5", kept.episodes)


def _converted(write: Callable[[Path, Dataset, Sequence[Piece]], None]) -> Callable[[Path, Selection], None]:
    return lambda path, kept: write(path, kept.dataset(), kept.pieces)


EXPORTS = {
    "source": Export("curated-source{suffix}", lambda path, kept: kept.source().write(path, kept.pieces)),
    "mask": Export("curated-mask.npz", _write_mask),
    "episodes": Export("curated-episodes", _write_episode_list),
    "npz": Export("curated.npz", _converted(converted.write_flat)),
    "imitation": Export("curated-imitation", _converted(converted.write_imitation)),
    "minari": Export("curated-minari", _converted(converted.write_minari)),
}


def published_name(kind: str, demos: Any) -> str:
    return EXPORTS[kind].name.format(suffix=source_suffix(demos))


def source_suffix(demos: Any) -> str:
    """`demos` is None for recorded demonstrations."""
    paths = [demos] if isinstance(demos, str | Path) else demos
    if not (isinstance(paths, list | tuple) and paths and isinstance(paths[0], str | Path)):
        return ".zarr" if demos is None else ".npz"
    suffix = re.search(r"(\.zarr)?\.[a-zA-Z][a-zA-Z0-9]{0,7}$", name := Path(paths[0]).name)
    return suffix[0] if suffix and len(paths) == 1 and name != minari_folder.EPISODES else ""


def kept_episodes(lengths: np.ndarray, pieces: Sequence[Piece]) -> list[int]:
    """The episodes of which at least half is kept."""
    episodes, starts, stops = np.array(pieces, int).reshape(-1, 3).T
    return np.flatnonzero(2 * np.bincount(episodes, stops - starts, len(lengths)) >= lengths).tolist()


def own_numbers(source: Recording, episodes: Sequence[int]) -> list[int]:
    """What the source's own tools call these episodes: a LeRobot dataset's numbers may have gaps."""
    if not source.format.startswith("LeRobot"):
        return list(episodes)
    return [int((source.episodes[episode].labels or {}).get("episode_index", episode)) for episode in episodes]


def write_export(kind: str, path: Path, dataset: Dataset, keep: np.ndarray) -> None:
    """`keep` has a flag for each frame. Episodes are written as they are read, so memory holds only one."""

    def source() -> Recording:
        if dataset.source is None and "format" in dataset.facts:
            raise InputError("the demonstrations have moved or changed since they were read. Run the study again.")
        recording = open_dataset(dataset.source or dataset.folder / STORE, dataset.facts["target"]["step_limit"])
        if len(recording.episodes) != len(dataset.episode_ends):
            raise InputError("the demonstrations have changed since they were read. Run the study again.")
        return recording

    _write(kind, path, Selection(np.asarray(keep, bool), dataset.episode_ends, source, lambda: dataset))


def export_list(demos: Any, listing: Path, out: Path, kind: str) -> str:
    """Write what a list keeps to a new path, and say what that came to."""
    if kind not in EXPORTS:
        raise InputError(f"--format: {kind!r} is unknown. Use one of {', '.join(EXPORTS)}.")
    if os.path.lexists(out):
        raise InputError(f"{out} exists, and r2rise never overwrites. Give a new name.")
    if not listing.is_file():
        raise InputError(f"{listing} is not a file. The order is: r2rise export DATASET LIST OUT.")
    source = locate(demos)
    if isinstance(source, list) and any(out.resolve().is_relative_to(path.resolve()) for path in source):
        raise InputError(f"{out} is inside the dataset, and would become part of it. Give a path outside.")
    with reading(listing):
        rows = KeepList(listing)
    recording, lengths = _open_with_lengths(source, None)
    if rows.step_limit and len(lengths) <= rows.episode.max():
        recording, lengths = _open_with_lengths(source, rows.step_limit)
    with reading(listing):
        keep = rows.frames(lengths)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            kept = Selection(
                keep, np.cumsum(lengths), lambda: recording, lambda: _built(source, Path(scratch), lengths)
            )
            _write(kind, out, kept)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error}.") from error
    if kind == "episodes":
        listed = f"[{','.join(map(str, own_numbers(recording, kept.episodes)))}]"
        listed = f"lerobot-train --dataset.episodes='{listed}'" if recording.format.startswith("LeRobot") else listed
        return f"{out}: the list keeps {len(kept.episodes):,} of {len(lengths):,} episodes.\n{listed}"
    return f"{out}: the list keeps {keep.sum():,} of {len(keep):,} frames, in {len(kept.pieces):,} unbroken runs."


def _open_with_lengths(source: Any, step_limit: int | None) -> tuple[Recording, np.ndarray]:
    recording = open_dataset(source, step_limit)
    with reading(name_of(source)):
        return recording, np.array([len(episode.actions) for episode in recording.episodes])


def _built(source: Any, folder: Path, lengths: np.ndarray) -> Dataset:
    from r2rise.data.build import build_dataset

    dataset = build_dataset(source, folder, finite=False)
    if len(dataset.episode_ends) != len(lengths):
        raise InputError("only an environment's step limit tells where these episodes end. Use --format source.")
    return dataset


def _write(kind: str, path: Path, kept: Selection) -> None:
    if not kept.keep.any():
        raise InputError("no frame is kept, so there is nothing to export.")
    with atomic(path) as draft:
        EXPORTS[kind].write(draft, kept)
