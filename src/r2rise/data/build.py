"""Making a Dataset's folder: from a user's demonstrations, or from episodes that the workflow recorded."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from r2rise import limits
from r2rise.config.data import DataSettings
from r2rise.data.conform import Conformed
from r2rise.data.conform.pairing import Features, own_pairing
from r2rise.data.dataset import STORE, Dataset, file_times, unpack
from r2rise.data.formats import InMemory, locate, name_of, open_dataset
from r2rise.data.observations import Encoder
from r2rise.data.recording import reading
from r2rise.data.store import Episode, storing
from r2rise.data.target import Target


def build_dataset(
    demos: Any,
    folder: Path,
    settings: DataSettings | None = None,
    target: Target | None = None,
    *,
    finite: bool = True,
    described: Mapping[str, Any] | None = None,
) -> Dataset:
    """`demos` is a path, a list of paths or episodes in memory. With no target, the spaces are the data's own.

    Unless `finite` is false, NaN and infinity are refused. `described` has the `fps`, `state_names` and `action_names`
    to use where the source gives none.
    """
    source, settings = locate(demos), settings or DataSettings()
    recording = open_dataset(source, target.step_limit if target else None)
    episodes = Conformed(recording, name_of(source), settings, target, finite=finite)
    if episodes.encoder.images:
        _require_images_fit(episodes)
    facts: dict[str, Any] = {"format": recording.format, "cameras": list(episodes.features.cameras)}
    if not isinstance(source, InMemory):
        facts |= {"source": [str(path.absolute()) for path in source], "source_times": file_times(source)}
    own = {"fps": recording.fps, "state_names": episodes.state_names, "action_names": episodes.action_names}
    _save(episodes, folder, episodes.target, {key: own[key] or (described or {}).get(key) for key in own}, facts)
    return Dataset(folder, source, settings.groups)


def own_encoder(demos: Any, settings: DataSettings) -> Encoder:
    """What learners will see, with no environment to say."""
    source = locate(demos)
    recording = open_dataset(source)
    with reading(name_of(source)):
        return own_pairing(Features(recording), settings)[0]


def save_dataset(
    episodes: Iterable[Episode],
    folder: Path,
    target: Target,
    fps: float | None = None,
    state_names: list[str] | None = None,
    action_names: list[str] | None = None,
) -> Dataset:
    """From episodes whose observations the target's encoder gave."""
    _save(episodes, folder, target, {"fps": fps, "state_names": state_names, "action_names": action_names}, {})
    return Dataset(folder)


def _save(
    episodes: Iterable[Episode], folder: Path, target: Target, described: dict[str, Any], facts: dict[str, Any]
) -> None:
    unpack(storing(folder / STORE, episodes, target.env, **described), folder, target, **described, **facts)


def _require_images_fit(episodes: Conformed) -> None:
    """Before hours are spent on decoding them."""
    if episodes.recording.format != "r2rise store":
        frames = sum(len(episode.actions) for episode in episodes.recording.episodes)
        size = frames * episodes.encoder.encode_steps([episodes.encoder.raw_space.sample()]).nbytes
        advice = "Lower image_size, or use fewer cameras or episodes."
        limits.require_within("bytes of observations", size, limits.OBSERVATION_BYTES, advice)
