"""A dataset's traces and pictures for the page, spent on the episodes that matter within a budget of bytes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from r2rise.data.dataset import Dataset
from r2rise.errors import InputError
from r2rise.report import films, traces
from r2rise.report.packing import text_of

# About half a minute of decoding, for two cameras of 640 x 480.
CAMERA_PIXELS = 500_000_000
# What an episode's entry takes beside its data.
ENTRY_BYTES = 60


class Predictions(NamedTuple):
    """The actions (policies, frames, ...) that policies would have taken at some frames, which are in order."""

    frames: np.ndarray
    actions: np.ndarray

    def packed(self, dataset: Dataset, episode: int) -> list[dict[str, Any]]:
        wanted = traces.traced_frames(dataset, episode)[0]
        rows = np.searchsorted(self.frames, wanted).clip(max=len(self.frames) - 1)
        known = np.array_equal(self.frames[rows], wanted)
        return [traces.pack_actions(actions[rows]) for actions in self.actions] if known else []


def gather(
    dataset: Dataset,
    order: Sequence[int],
    predictions: Sequence[Predictions | None],
    replays: Mapping[int, films.Film],
    budget: int,
) -> tuple[dict[str, Any], list[dict[int, Any]]]:
    """The page's recording, and the predictions of each of its views, by episode. `order` has every episode."""
    problems: list[str] = []
    try:
        cameras = bool(dataset.cameras)
    except InputError as error:
        cameras, problems = False, [str(error)]

    traced: dict[int, Any] = {}
    predicted: list[dict[int, Any]] = [{} for _ in predictions]
    # Traces come first, but leave half of the room to pictures.
    for_pictures = budget // 2 if cameras or replays else 0
    for episode in order:
        own = traces.pack_episode(dataset, episode)
        policies = [each.packed(dataset, episode) if each else [] for each in predictions]
        size = sum(len(rows["data"]) + ENTRY_BYTES for packs in ([own], *policies) for rows in packs)
        if budget - size < for_pictures:
            break
        traced[episode], budget = own, budget - size
        for view, packs in zip(predicted, policies, strict=True):
            view |= {episode: packs} if packs else {}

    filmed = {}
    made = _from_cameras(dataset, order, problems) if cameras else ((e, replays[e]) for e in order if e in replays)
    for episode, film in made:
        video = text_of(film.video)
        if (budget := budget - len(video) - ENTRY_BYTES) < 0:
            break
        filmed[episode] = {"video": video, "every": film.every, "rate": film.rate}

    recording = {"fps": dataset.fps or films.USUAL_FPS, "dimensions": traces.dimensions(dataset)}
    left_out = _left_out(dataset, len(traced), len(filmed), problems)
    return recording | {"traces": traced, "films": filmed, "left_out": left_out}, predicted


def _from_cameras(dataset: Dataset, order: Sequence[int], problems: list[str]) -> Iterable[tuple[int, films.Film]]:
    pixels = 0
    for episode in order:
        try:
            film = films.from_cameras(dataset, episode)
        except InputError as error:
            # Published datasets lack some of their videos.
            problems.append(str(error))
            continue
        yield episode, film
        if (pixels := pixels + film.pixels) >= CAMERA_PIXELS:
            return


def _left_out(dataset: Dataset, traced: int, filmed: int, problems: list[str]) -> str:
    episodes = len(dataset.episode_ends)
    held = [f"{what} of {n:,}" for what, n in (("pictures", filmed), ("traces", traced)) if 0 < n < episodes]
    notes = []
    if held:
        notes.append(
            f"To stay small and quick, this page holds the {' and the '.join(held)} of the {episodes:,} episodes, "
            "starting from those that matter most."
        )
    if max(len(traces.state_names(dataset)), len(traces.action_names(dataset))) > traces.MOST_DIMENSIONS:
        notes.append(f"Only the first {traces.MOST_DIMENSIONS} dimensions of the state and of the action are drawn.")
    if problems:
        notes.append(f"Some pictures could not be read: {problems[0]}")
    elif not filmed:
        notes.append("There are no pictures: no camera was read, and no episode could be replayed.")
    return " ".join(notes)
