"""A camera's frames in a video file, decoded when they are asked for and scaled on the way."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from r2rise.data.cameras import Camera, Size
from r2rise.errors import InputError

# Further ahead than this, seeking is quicker than decoding the frames between.
SEEK_SECONDS = 1.0
# Recorders often drop an episode's last picture or two, and the one before stands in.
MISSING_AT_END = 2


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import av

    try:
        # FFmpeg also opens playlists, which would fetch whatever they name.
        with av.open(str(path.absolute()), options={"format_whitelist": "mov,matroska,avi"}) as container:
            yield container
    except (av.FFmpegError, IndexError) as error:
        raise InputError(f"{path} is not a whole video ({error}). Copy it again.") from error


def picture_size(path: Path) -> Size:
    with _opened(path) as container:
        stream = container.streams.video[0]
        return stream.codec_context.height, stream.codec_context.width


class VideoCamera(Camera):
    """`times` has each frame's place in the file, in seconds."""

    def __init__(self, path: Path, times: np.ndarray, size: Size) -> None:
        self.path, self.times, self.shape = path, times, (len(times), *size, 3)

    def read(self, frames: np.ndarray, size: Size | None = None) -> np.ndarray:
        from av.video.reformatter import VideoReformatter

        if not self.path.is_file():
            raise InputError(f"{self.path} is missing. Copy or download it, or leave its camera out.")
        height, width = size or self.shape[1:3]
        pictures, scaler = np.empty((len(frames), height, width, 3), np.uint8), VideoReformatter()
        with _opened(self.path) as container:
            for picture, frame in zip(pictures, self._nearest(container, self.times[frames]), strict=True):
                picture[:] = scaler.reformat(frame, width, height, "rgb24", interpolation="AREA").to_ndarray()
        return pictures

    def _nearest(self, container: Any, times: np.ndarray) -> Iterator[Any]:
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        period, frame = 1 / float(stream.average_rate or stream.guessed_rate), None
        for time in times.tolist():
            if frame is None or not -period < time - frame.time < SEEK_SECONDS:
                decoded, frame = self._from(container, stream, time, period), None
            while (frame is None or frame.time < time - period / 2) and (following := next(decoded, None)):
                frame = following
            if frame is None or time - frame.time > (MISSING_AT_END + 0.5) * period:
                raise InputError(f"{self.path} ends before its frame at {time:.2f} s. Copy it again.")
            yield frame

    def _from(self, container: Any, stream: Any, time: float, period: float) -> Iterator[Any]:
        """Frames from the last keyframe before `time`. With reordered frames a seek can land just after it."""
        for earlier in (0, SEEK_SECONDS, time):
            container.seek(max(0, round((time - earlier) / stream.time_base)), stream=stream)
            decoded = container.decode(stream)
            first = next(decoded, None)
            if first is not None and (first.time <= time + period / 2 or earlier >= time):
                yield first
                yield from decoded
                return
