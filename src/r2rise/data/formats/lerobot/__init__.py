"""LeRobot datasets. Versions 2.0, 2.1 and 3.0 are read and 3.0 is written, with pyarrow and PyAV alone."""

import functools
import hashlib
from pathlib import Path

from r2rise.data.recording import ACTION, Lazy, Recording
from r2rise.files import files_in, value_digest

# A larger table holds pictures, and is too long to read on every run.
LARGE_TABLE = 64 * 2**20
SAMPLED_BYTES = 2**16


def recognises(path: Path) -> bool:
    return (path / "meta" / "info.json").is_file()


def read(path: Path, step_limit: int | None = None) -> Recording:
    from r2rise.data.formats.lerobot.source import Source
    from r2rise.data.formats.lerobot.write import write

    source = Source(path)
    names = {key: found for key in source.shapes if (found := source.names(key))}
    actions = [name for key in source.action_keys for name in names.get(key) or source.numbered(key)]
    return Recording(
        f"LeRobot {source.info['codebase_version']}",
        Lazy(len(source.numbers), source.episode),
        functools.partial(write, source),
        fps=source.fps,
        names=names | {ACTION: actions},
        extras=source.extras,
    )


def fingerprint(path: Path) -> str:
    """A video enters by its size and its two ends, one of which holds its index of frames."""
    parts = []
    for file in files_in(path):
        name, status = file.relative_to(path), file.stat()
        if any(part.startswith(".") for part in name.parts):
            continue
        with file.open("rb") as stream:
            if file.suffix in (".json", ".jsonl", ".parquet") and status.st_size <= LARGE_TABLE:
                digest = hashlib.file_digest(stream, "sha256")
            else:
                digest = hashlib.sha256(stream.read(SAMPLED_BYTES))
                stream.seek(max(0, status.st_size - SAMPLED_BYTES))
                digest.update(stream.read() + (b"%d" % status.st_mtime_ns if file.suffix == ".parquet" else b""))
        parts.append((name.as_posix(), status.st_size, digest.hexdigest()))
    return value_digest(parts)
