"""Pieces of a LeRobot dataset as a new one, in v3.0. Each piece points into a copy of its video: none is re-encoded."""

import json
import logging
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from r2rise.data.formats.lerobot import meta, stats
from r2rise.data.formats.lerobot.source import BOOKKEEPING, Source
from r2rise.data.formats.lerobot.table import as_numbers, is_numeric
from r2rise.data.recording import Piece
from r2rise.errors import InputError
from r2rise.files import write_json

# The horizon of LeRobot's Diffusion Policy. A shorter piece gives it little but padding.
SHORTEST_PIECE = 16
FILES_IN_CHUNK, FILE_MEGABYTES = 1000, 100
# Pictures' statistics come from about this many frames of each camera.
SAMPLED_PICTURES = 500
# Past this many numbers in a feature, its statistics come from evenly spaced frames.
MOST_NUMBERS = 2**26
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
log = logging.getLogger(__name__)


def write(source: Source, folder: Path, pieces: Sequence[Piece]) -> None:
    pieces = _long_enough(source, pieces)
    videos = _whole_videos(source, pieces)
    fields = [meta.own_fields(source.listed.get(source.numbers[piece.episode], {})) for piece in pieces]
    names = dict.fromkeys(name for each in fields for name in each)
    entries = [{name: each.get(name) for name in names} for each in fields]
    tasks, features, summary = _write_rows(source, folder, pieces, entries)
    for key in videos:
        _copy_videos(source, key, folder, pieces, entries)
        features[key] = source.features[key]
    for key, camera in source.cameras(pieces[0].episode).items():
        if key in features:
            summary[key] = _picture_stats(source, key, pieces, entries)
            # LeRobot goes by the names to find the channels.
            features[key] = features[key] | {"shape": camera.shape[1:], "names": ["height", "width", "channels"]}
    if depths := [key for key in features if source.is_depth(key)]:
        old = json.loads((source.root / "meta" / "stats.json").read_bytes())
        summary |= {key: old[key] for key in depths if key in old}
    _write_meta(source, folder, entries, tasks, features, summary)


def _long_enough(source: Source, pieces: Sequence[Piece]) -> list[Piece]:
    kept = [p for p in pieces if p.stop - p.start >= min(SHORTEST_PIECE, len(source.rows[p.episode]))]
    if not kept:
        raise InputError(
            f"no kept piece has {SHORTEST_PIECE} frames, so there is nothing to train on. Use longer snippets."
        )
    if short := len(pieces) - len(kept):
        log.warning("Left out %d pieces of under %d frames, which are too short to train on.", short, SHORTEST_PIECE)
    return kept


def _whole_videos(source: Source, pieces: Sequence[Piece]) -> list[str]:
    """LeRobot refuses a dataset in which any video is missing."""
    readable = source.cameras(pieces[0].episode)
    whole = [
        key
        for key in source.videos
        if (key in readable or source.is_depth(key)) and all(source.video(key, p.episode)[0].is_file() for p in pieces)
    ]
    for key in sorted(set(source.videos) - set(whole)):
        log.warning("Left out the camera %s, since some of its videos are missing.", key)
    return whole


def _place(number: int) -> dict[str, int]:
    return {"chunk_index": number // FILES_IN_CHUNK, "file_index": number % FILES_IN_CHUNK}


def _new_file(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write_rows(
    source: Source, folder: Path, pieces: Sequence[Piece], entries: list[dict[str, Any]]
) -> tuple[list[str], dict[str, Any], dict[str, stats.Stats]]:
    """Write data/, a row group for each piece, and fill in their entries. Gives tasks, features and statistics."""
    tasks: dict[str, int] = {}
    samples, total = defaultdict(list), sum(piece.stop - piece.start for piece in pieces)
    writer, schema, files, size, index = None, None, 0, 0, 0
    for number, (piece, entry) in enumerate(zip(pieces, entries, strict=True)):
        texts = source.task_texts(piece.episode)[piece.start : piece.stop]
        table = _rows(source, piece, number, index, [tasks.setdefault(text, len(tasks)) for text in texts])
        schema = schema or table.schema
        if writer is None:
            writer = pq.ParquetWriter(_new_file(folder / DATA_PATH.format(**_place(files))), schema)
        writer.write_table(table.cast(schema))
        entry |= {"episode_index": number, "tasks": list(dict.fromkeys(texts)), "length": len(table)}
        entry |= {f"data/{name}": value for name, value in _place(files).items()}
        entry |= {"dataset_from_index": index, "dataset_to_index": index + len(table)}
        entry |= {f"meta/episodes/{name}": value for name, value in _place(0).items()}
        for key in table.column_names:
            if is_numeric(table[key].type):
                values = as_numbers(key, table[key].combine_chunks())
                entry |= {f"stats/{key}/{name}": value for name, value in stats.of_numbers(values).items()}
                samples[key].append(values[:: 1 + total * values[0].size // MOST_NUMBERS].copy())
        index, size = index + len(table), size + table.nbytes
        if size >= FILE_MEGABYTES * 2**20 or number == len(pieces) - 1:
            writer.close()
            writer, files, size = None, files + 1, 0
    features = {key: _feature(source, key, samples[key][0] if key in samples else None) for key in table.column_names}
    return list(tasks), features, {key: stats.of_numbers(np.concatenate(parts)) for key, parts in samples.items()}


def _rows(source: Source, piece: Piece, number: int, index: int, task_indices: list[int]) -> pa.Table:
    rows = source.rows[piece.episode][piece.start : piece.stop]
    columns = {
        key: source.table.take(key, rows) for key in source.table.columns if key not in (*BOOKKEEPING, *source.videos)
    }
    for key in columns:
        # LeRobot takes a shape of [1] to mean a plain number.
        if source.shapes.get(key) == (1,):
            columns[key] = columns[key].flatten()
    times, frames = source.times(piece.episode)[piece.start : piece.stop], np.arange(len(rows))
    columns |= {"timestamp": (times - times[0]).astype(np.float32), "frame_index": frames}
    return pa.table(
        columns | {"episode_index": 0 * frames + number, "index": index + frames, "task_index": task_indices}
    )


def _feature(source: Source, key: str, values: np.ndarray | None) -> dict[str, Any]:
    """Every column must be declared, as what it really is."""
    declared = source.features.get(key, {"dtype": "image" if key in source.images else "string", "shape": [1]})
    if values is None:
        return {"names": None} | declared
    names = source.names(key) if key in source.shapes and values.ndim <= 2 else declared.get("names")
    return declared | {"dtype": values.dtype.name, "shape": values.shape[1:] or (1,), "names": names}


def _copy_videos(
    source: Source, key: str, folder: Path, pieces: Sequence[Piece], entries: list[dict[str, Any]]
) -> None:
    copies: dict[Path, dict[str, int]] = {}
    for piece, entry in zip(pieces, entries, strict=True):
        file, start = source.video(key, piece.episode)
        if file not in copies:
            copies[file] = _place(len(copies))
            copy = VIDEO_PATH.format(video_key=key, **copies[file])
            if ".." in Path(copy).parts:
                raise InputError(f"the camera {key} cannot be a folder's name. Rename it in meta/info.json.")
            shutil.copyfile(file, _new_file(folder / copy))
        times = start + source.times(piece.episode)[piece.start : piece.stop]
        where = copies[file] | {"from_timestamp": float(times[0]), "to_timestamp": float(times[-1]) + 1 / source.fps}
        entry |= {f"videos/{key}/{name}": value for name, value in where.items()}


def _picture_stats(source: Source, key: str, pieces: Sequence[Piece], entries: list[dict[str, Any]]) -> stats.Stats:
    stride = max(1, sum(piece.stop - piece.start for piece in pieces) // SAMPLED_PICTURES)
    counts, sampled = [], 0
    for piece, entry in zip(pieces, entries, strict=True):
        frames = np.arange(piece.start + min(stride, piece.stop - piece.start) // 2, piece.stop, stride)
        camera = source.cameras(piece.episode)[key]
        # Pixels are picked, not averaged, which would narrow their spread.
        step = max(1, min(camera.shape[1:3]) // 100)
        blocks = np.array_split(frames, len(frames) // 32 + 1)
        counts.append(np.sum([stats.histogram(camera.read(block)[:, ::step, ::step]) for block in blocks], axis=0))
        entry |= {f"stats/{key}/{name}": value for name, value in stats.of_pictures(counts[-1], len(frames)).items()}
        sampled += len(frames)
    return stats.of_pictures(np.sum(counts, axis=0), sampled)


def _write_meta(
    source: Source,
    folder: Path,
    entries: list[dict[str, Any]],
    tasks: list[str],
    features: dict[str, Any],
    summary: dict[str, stats.Stats],
) -> None:
    import pandas as pd

    pq.write_table(pa.Table.from_pylist(entries), _new_file(folder / "meta/episodes/chunk-000/file-000.parquet"))
    pd.DataFrame({"task_index": range(len(tasks))}, pd.Index(tasks, name="task")).to_parquet(
        folder / "meta/tasks.parquet"
    )
    write_json(folder / "meta/stats.json", summary)
    info = {name: value for name, value in source.info.items() if name not in ("total_videos", "total_chunks")}
    info |= {"codebase_version": "v3.0", "total_episodes": len(entries), "total_tasks": len(tasks)}
    info |= {"total_frames": entries[-1]["dataset_to_index"], "splits": {"train": f"0:{len(entries)}"}}
    info |= {"chunks_size": FILES_IN_CHUNK, "data_files_size_in_mb": FILE_MEGABYTES, "video_files_size_in_mb": 200}
    info |= {"data_path": DATA_PATH, "video_path": VIDEO_PATH if (folder / "videos").exists() else None}
    write_json(folder / "meta/info.json", {"robot_type": None} | info | {"features": features})
    # A licence, and notes such as modality.json, still hold for the pieces.
    stale = ("info.json", "stats.json")
    for file in (*source.root.glob("LICEN[SC]E*"), *source.root.glob("meta/*.json")):
        if file.is_file() and file.name not in stale:
            shutil.copyfile(file, folder / file.relative_to(source.root))
