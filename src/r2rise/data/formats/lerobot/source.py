"""A LeRobot folder. Where its rows and files disagree with what meta/ declares, the rows and files are believed."""

import contextlib
import functools
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from r2rise.data.cameras import Camera, EncodedCamera, Size
from r2rise.data.formats.lerobot import meta
from r2rise.data.formats.lerobot.table import Column, Table, as_numbers, is_numeric
from r2rise.data.formats.lerobot.video import VideoCamera, picture_size
from r2rise.data.store import Episode
from r2rise.errors import InputError

BOOKKEEPING = ("timestamp", "frame_index", "episode_index", "index", "task_index")
REWARDS, DONE, SUCCESS = ("next.reward", "reward", "rewards"), ("next.done", "done"), ("next.success", "success")


class Source:
    def __init__(self, root: Path) -> None:
        self.root, self.info = root, meta.info(root)
        self.fps, self.features = self.info["fps"], self.info["features"]
        self.tasks, self.listed = meta.tasks(root), meta.episodes(root)
        self.table = Table(self._data_files())
        self.numbers, self.rows = self._episode_rows()
        firsts = {key: self.table.first(key) for key in self.table.columns}
        self.like = {key: as_numbers(key, first) for key, first in firsts.items() if is_numeric(first.type)}
        self.shapes = {key: like.shape[1:] for key, like in self.like.items()}
        self.images = [key for key, first in firsts.items() if _holds_pictures(first) and not self.is_depth(key)]
        self.texts = [key for key, first in firsts.items() if isinstance(first[0].as_py(), str)]
        self.videos = [key for key, feature in self.features.items() if feature.get("dtype") == "video"]
        parts = [key for key in self.like if re.match(r"actions?\.", key)]
        self.action_keys = [key for key in ("action", "actions") if key in self.like][:1] or parts
        if not self.action_keys:
            raise InputError(f"it has no column of numbers named action, only {self.table.columns}. Rename one.")
        others = [key for key in self.like if key not in self.action_keys]
        observed = [key for key in others if re.match(r"(observations?|obs|states?)(\.|$)", key)]
        unknown = [key for key in others if key not in (*BOOKKEEPING, *REWARDS, *DONE, *SUCCESS, *parts)]
        self.extras = frozenset(others) - set(observed or unknown)

    def _data_files(self) -> list[Path]:
        """A converted dataset may still hold the other version's files, so those that are declared come first."""
        declared = re.sub(r"\{[^}]*\}", "*", Path(self.info.get("data_path") or "*.parquet").name)
        found = sorted(file for file in (self.root / "data").rglob("*.parquet") if not file.name.startswith("."))
        return [file for file in found if file.match(declared)] or found

    def _episode_rows(self) -> tuple[list[int], list[np.ndarray]]:
        """Each episode's own number, and its rows in order of time."""
        if "episode_index" not in self.table.columns:
            raise InputError("its rows have no episode_index, so nothing marks its episodes. Add that column.")
        episode = self.table.numbers("episode_index").ravel().astype(int)
        frame = np.arange(len(episode))
        if "frame_index" in self.table.columns:
            frame = self.table.numbers("frame_index").ravel()
        order = np.lexsort((frame, episode))
        if len(twice := np.flatnonzero((np.diff(episode[order]) == 0) & (np.diff(frame[order]) == 0))):
            raise InputError(f"episode {episode[order[twice[0]]]} has a frame twice. Remove the stale file from data/.")
        numbers, starts = np.unique(episode[order], return_index=True)
        if lost := sorted({number for number, row in self.listed.items() if row.get("length")} - set(numbers.tolist())):
            raise InputError(
                f"meta/ lists {len(lost)} episodes that data/ lacks, from episode {lost[0]}. Copy or download it again."
            )
        return numbers.tolist(), np.split(order, starts[1:])

    def names(self, key: str) -> list[str] | None:
        """A list, a list in a list, or lists under headings such as "motors"."""

        def flat(names: Any) -> list[Any]:
            if isinstance(names, dict):
                places = all(isinstance(value, int) for value in names.values())
                names = sorted(names, key=names.__getitem__) if places else list(names.values())
            return [name for part in names for name in flat(part)] if isinstance(names, list) else [names]

        names = flat(self.features.get(key, {}).get("names") or [])
        return list(map(str, names)) if len(names) == np.prod(self.shapes[key]) else None

    def numbered(self, key: str) -> list[str]:
        return [f"{key}[{place}]" for place in range(int(np.prod(self.shapes[key])))]

    def is_depth(self, key: str) -> bool:
        about = self.features.get(key, {}).get("info") or {}
        return bool(about.get("is_depth_map") or about.get("video.is_depth_map"))

    def episode(self, place: int) -> Episode:
        rows = self.rows[place]
        observations: dict[str, Any] = {
            key: Column(self.table, key, rows, like) for key, like in self.like.items() if key not in self.action_keys
        }
        actions = [self.table.numbers(key, rows) for key in self.action_keys]
        done = self._first_of(DONE, rows)
        return Episode(
            observations | self.cameras(place),
            actions[0] if len(actions) == 1 else np.hstack([part.reshape(len(rows), -1) for part in actions]),
            self._first_of(REWARDS, rows),
            terminated=done is not None and bool(done[-1]),
            labels=self._labels(place),
        )

    def cameras(self, place: int) -> dict[str, Camera]:
        rows, cameras = self.rows[place], dict[str, Camera]()
        for key in self.images:
            cameras[key] = _Pictures(Column(self.table, key, rows, None), self._image_shapes[key])
        for key, size in self._video_sizes.items():
            file, start = self.video(key, place)
            cameras[key] = VideoCamera(file, start + self.times(place), size)
        return cameras

    def task_texts(self, place: int) -> list[str]:
        """A text for each frame."""
        rows, listed = self.rows[place], self.listed.get(self.numbers[place], {}).get("tasks") or [""]
        fallback = listed if isinstance(listed, str) else str(listed[0])
        if "task_index" in self.like:
            indices = self.table.numbers("task_index", rows).ravel().tolist()
            return [self.tasks.get(index, fallback or f"task {index}") for index in indices]
        return self.table.take("task", rows).to_pylist() if "task" in self.texts else [fallback] * len(rows)

    def times(self, place: int) -> np.ndarray:
        """Seconds into the episode's video. Timestamps from a real clock are off its grid, and frames are counted."""
        rows = self.rows[place]
        if "timestamp" in self.like:
            ticks = self.table.numbers("timestamp", rows).ravel().astype(float) * self.fps
            if (abs(ticks - ticks.round()) < 0.01).all() and (np.diff(ticks) > 0.5).all() and 0 <= ticks[0] < 1e6:
                return ticks.round() / self.fps
        return np.arange(len(rows)) / self.fps

    def video(self, key: str, place: int) -> tuple[Path, float]:
        """An episode's file, which may be missing, and the second at which the episode starts in it."""
        number = self.numbers[place]
        row = self.listed.get(number, {})
        if row.get(f"videos/{key}/file_index") is None:
            chunk, name = number // (self.info.get("chunks_size") or 1000), f"episode_{number:06d}.mp4"
            fields = {"episode_chunk": chunk, "episode_index": number}
        else:
            chunk, file = (int(row[f"videos/{key}/{part}_index"]) for part in ("chunk", "file"))
            fields, name = {"chunk_index": chunk, "file_index": file}, f"file-{file:03d}.mp4"
        declared = f"videos/{key}/{name}"
        with contextlib.suppress(KeyError):
            declared = (self.info.get("video_path") or declared).format(video_key=key, **fields)
        if Path(declared).is_absolute() or ".." in Path(declared).parts:
            raise InputError(f"meta/info.json puts a video outside the dataset, at {declared}. Mend its video_path.")
        found = [self.root / declared]
        if not found[0].is_file():
            # Folders are often named for the camera alone, or nested in another order.
            near = [file for file in self._video_files[name] if {key, key.split(".")[-1]} & set(file.parts)]
            found = [self.root / file for file in near if len(near) == 1 or f"chunk-{chunk:03d}" in file.parts] or found
        return found[0], row.get(f"videos/{key}/from_timestamp") or 0.0

    @functools.cached_property
    def _video_files(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for file in sorted(self.root.rglob("*.mp4")):
            files[file.name].append(file.relative_to(self.root))
        return files

    @functools.cached_property
    def _video_sizes(self) -> dict[str, Size]:
        """From each camera's first readable file. A camera that has none is left out."""
        sizes = {}
        for key in self.videos:
            files = (self.video(key, place)[0] for place in range(len(self.numbers)) if not self.is_depth(key))
            for file in filter(Path.is_file, files):
                with contextlib.suppress(InputError):
                    sizes[key] = picture_size(file)
                    break
        return sizes

    @functools.cached_property
    def _image_shapes(self) -> dict[str, tuple[int, ...]]:
        firsts = {key: self.table.first(key).field("bytes").to_numpy(zero_copy_only=False) for key in self.images}
        return {key: EncodedCamera(first).shape[1:] for key, first in firsts.items()}

    def _first_of(self, keys: tuple[str, ...], rows: np.ndarray) -> np.ndarray | None:
        key = next((key for key in keys if self.shapes.get(key) in ((), (1,))), None)
        return None if key is None else self.table.numbers(key, rows).ravel()

    def _labels(self, place: int) -> dict[str, str]:
        rows, fields = self.rows[place], meta.own_fields(self.listed.get(self.numbers[place], {}))
        labels = {
            name: str(int(value) if isinstance(value, bool) else value)
            for name, value in fields.items()
            if isinstance(value, str | int | float)
        }
        labels |= {key: self.table.take(key, rows[:1])[0].as_py() or "" for key in self.texts}
        if (success := self._first_of(SUCCESS, rows)) is not None:
            labels["success"] = str(int(success.any()))
        if self.numbers[-1] != len(self.numbers) - 1:
            labels["episode_index"] = str(self.numbers[place])
        return labels | {"task": self.task_texts(place)[0]}


class _Pictures(EncodedCamera):
    """Told its shape, so that listing an episode reads none of its pictures."""

    def __init__(self, rows: Column, shape: tuple[int, ...]) -> None:
        self.rows, self.shape = rows, (len(rows), *shape)


def _holds_pictures(first: pa.Array) -> bool:
    return pa.types.is_struct(first.type) and bool((first[0].as_py() or {}).get("bytes"))
