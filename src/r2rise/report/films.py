"""Episodes as small videos: from a dataset's cameras, or replayed in the environment's renderer."""

import io
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from r2rise.attribution.steps import Finding
from r2rise.data.dataset import Dataset
from r2rise.data.observations import Encoder

# For a dataset that does not say how fast it was recorded.
USUAL_FPS = 20.0
PICTURES_A_SECOND, MOST_PICTURES, LONGEST_SIDE, MOST_CAMERAS = 11, 1200, 360, 3
# A picture this small is a game's screen, in which one pixel may be the ball.
SMALL_PIXELS = 20_000


class Film(NamedTuple):
    """An H.264 video with a picture for every `every` frames, and `rate` pictures a second."""

    video: bytes
    every: int
    rate: int
    # What it cost to make.
    pixels: int


class ReplayDivergedError(Exception):
    """The same seed and actions gave another episode, so its pictures would show what never happened."""


def frames_a_picture(frames: int, fps: float | None) -> int:
    return max(1, round((fps or USUAL_FPS) / PICTURES_A_SECOND), -(-frames // MOST_PICTURES))


def encode(pictures: Iterable[np.ndarray], every: int, fps: float | None) -> Film:
    import av

    pictures, rate = iter(pictures), max(1, round((fps or USUAL_FPS) / every))
    first, encoded, count = next(pictures), io.BytesIO(), 0
    height, width = first.shape[:2]
    shrink = min(1, LONGEST_SIDE / np.sqrt(height * width))
    # The colour planes have half the resolution, so sides must be even.
    across, down = (max(2, 2 * round(side * shrink / 2)) for side in (width, height))
    quality = "18" if height * width <= SMALL_PIXELS else "27"
    with av.open(encoded, "w", format="mp4") as container:
        # The player seeks to each picture, which is quick with frequent key frames and none out of order.
        options = {"preset": "superfast", "crf": quality, "g": "30", "bf": "0", "threads": "1"}
        stream: Any = container.add_stream("libx264", rate, options)
        stream.codec_context.width, stream.codec_context.height = across, down
        for picture in itertools.chain([first], pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture, np.uint8), "rgb24")
            container.mux(stream.encode(frame.reformat(across, down, "yuv420p", interpolation="AREA")))
            count += 1
        container.mux(stream.encode())
    return Film(encoded.getvalue(), every, rate, count * height * width)


def films_in(showcase: Finding | None, kind: str) -> dict[str, Film]:
    """A showcase's films of a kind ("episode" or "rollout"), by name."""
    if showcase is None:
        return {}
    listed = showcase.facts["films"][kind]
    return {name: Film(showcase.arrays[f"{kind} {name}"].tobytes(), *facts) for name, facts in listed.items()}


def episode_frames(dataset: Dataset, episode: int) -> np.ndarray:
    return np.arange(dataset.episode_ends[episode - 1] if episode else 0, dataset.episode_ends[episode])


def camera_pictures(dataset: Dataset, frames: np.ndarray) -> np.ndarray:
    """The first few cameras side by side, as (frames, height, width, 3)."""
    views = [camera(frames, LONGEST_SIDE) for camera in itertools.islice(dataset.cameras.values(), MOST_CAMERAS)]
    height = max(view.shape[1] for view in views)
    return np.concatenate([np.pad(view, [(0, 0), (0, height - view.shape[1]), (0, 0), (0, 0)]) for view in views], 2)


def from_cameras(dataset: Dataset, episode: int) -> Film:
    frames = episode_frames(dataset, episode)
    every = frames_a_picture(len(frames), dataset.fps)
    blocks = np.array_split(frames[::every], 1 + len(frames) // every // 100)
    return encode((picture for block in blocks for picture in camera_pictures(dataset, block)), every, dataset.fps)


def replayed(task: Any, encoder: Encoder, seed: int, states: np.ndarray, actions: np.ndarray, every: int) -> Iterator:
    """Pictures of an episode, for as long as it passes through the `states` that it had."""
    tolerance = 0.01 * np.ptp(states, axis=0) + 1e-4 * np.abs(states).max(axis=0) + 1e-6
    # A new environment each time, because some carry their physics over a reset.
    with task.make_rendering_env() as env:
        observation, _ = env.reset(seed=seed)
        for frame, action in enumerate(actions):
            if frame % every == 0:
                if (np.abs(encoder.encode_steps([observation])[0] - states[frame]) > tolerance).any():
                    raise ReplayDivergedError
                yield env.render()
            observation, *_ = env.step(action)
