"""Which of a file's features make up each part of the observations that learners see."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from r2rise.config.data import DataSettings
from r2rise.data.cameras import as_camera, channels_last, fitted
from r2rise.data.observations import Encoder, is_image
from r2rise.data.recording import Recording
from r2rise.errors import InputError

# Anything longer, such as a depth map or a point cloud, is not part of the state unless it is listed.
LONGEST_VECTOR = 2048


@dataclasses.dataclass(frozen=True)
class Pick:
    """A feature, or some entries of it, as in state[:2]."""

    feature: str
    entries: slice | None = None

    def shape_in(self, features: Mapping[str, Any]) -> tuple[int, ...]:
        shape = features[self.feature].shape[1:]
        return shape if self.entries is None else (len(range(math.prod(shape))[self.entries]),)


# For each part of an encoder, the picks that are joined to make it.
Pairing = dict[Any, list[Pick]]


class Features:
    """What a recording offers, going by its first episode."""

    def __init__(self, recording: Recording) -> None:
        self.arrays, self.names = recording.episodes[0].observations, recording.names
        self.cameras = {name: camera for name, array in self.arrays.items() if (camera := as_camera(array))}
        numbers = [name for name, array in self.arrays.items() if name in self.cameras or array.dtype.kind in "biuf"]
        self.observed = [name for name in numbers if name not in recording.extras]

    def pick(self, key: str) -> Pick:
        if (found := self.find(key)) is None:
            raise InputError(f"observation_keys: it has no {key!r}. Pick from {self.called(key) or list(self.arrays)}.")
        return found

    def find(self, key: str) -> Pick | None:
        """A feature by its name or the end of it, a slice of one, or an entry by its own name."""
        if len(found := self.called(key)) == 1:
            return Pick(found[0])
        if (sliced := re.fullmatch(r"(.+?)\s*\[\s*(-?\d*)\s*(:?)\s*(-?\d*)\s*\]", key)) and self.called(sliced[1]):
            start, stop = (int(text) if text else None for text in (sliced[2], sliced[4]))
            return Pick(self.pick(sliced[1]).feature, slice(start, stop if sliced[3] else (start or 0) + 1 or None))
        for feature, names in self.names.items():
            if feature in self.arrays and key in names:
                return Pick(feature, slice(index := list(names).index(key), index + 1))
        return None

    def called(self, key: str) -> list[str]:
        return (
            [key]
            if key in self.arrays
            else [name for name in self.arrays if re.search(f"[/.]{re.escape(key)}$|^_index_{re.escape(key)}$", name)]
        )

    def size(self, name: str) -> int:
        return math.prod(self.arrays[name].shape[1:])

    def entry_names(self, pick: Pick) -> list[str] | None:
        names = list(self.names.get(pick.feature, ()))
        return names[pick.entries or slice(None)] if len(names) == self.size(pick.feature) else None

    def could_be(self, name: str, space: Any) -> bool:
        if name in self.cameras and is_image(space):
            return is_same_view(self.cameras[name].shape[1:], picture_shape(space))
        return self.size(name) == math.prod(space.shape)

    def listing(self, names: Sequence[str] | None = None) -> str:
        return ", ".join(f"{name} {self.arrays[name].shape[1:]}" for name in names or self.observed or self.arrays)


def picture_shape(space: Any) -> tuple[int, ...]:
    """Height, width and channels."""
    return channels_last(np.empty((0, *space.shape))).shape[1:]


def is_same_view(found: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Whether shrinking the one picture gives the other."""
    return found[2] == wanted[2] and found[0] >= wanted[0] and abs(found[1] * wanted[0] / found[0] - wanted[1]) <= 1


def own_pairing(features: Features, settings: DataSettings) -> tuple[Encoder, Pairing]:
    """With no environment: the listed features, or else all vectors, or else all cameras."""
    vectors = [
        name for name in features.observed if name not in features.cameras and features.size(name) <= LONGEST_VECTOR
    ]
    cameras = [name for name in features.observed if name in features.cameras]
    keys = settings.observation_keys or vectors or cameras or features.observed
    if not keys:
        raise InputError(f"none of its observations are numbers or pictures: {features.listing()}.")
    pairing: Pairing = {key: [features.pick(key)] for key in keys}
    parts: list[tuple[str, spaces.Space]] = []
    size = None
    for key, (pick,) in pairing.items():
        if camera := features.cameras.get(pick.feature):
            size = size or fitted(camera.shape, settings.image_size)
            parts.append((key, spaces.Box(0, 255, (*size, camera.shape[3]), np.uint8)))
        else:
            parts.append((key, spaces.Box(-np.inf, np.inf, (math.prod(pick.shape_in(features.arrays)),))))
    return Encoder(spaces.Dict(parts), None), pairing


def pairing_with(encoder: Encoder, env: str, features: Features, settings: DataSettings) -> tuple[Encoder, Pairing]:
    """Where a file holds a dict's parts already joined, the encoder that is returned takes them so."""
    pairs = {key: list(map(features.pick, picks)) for key, picks in settings.observation_pairs.items()}
    if unknown := set(pairs) - set(map(str, encoder.parts)):
        own = (
            "Its observations have no keys: use observation_keys."
            if None in encoder.parts
            else f"Pick from {list(encoder.parts)}."
        )
        raise InputError(f"observation_pairs: {env} gives no {sorted(unknown)}. {own}")
    if None in encoder.parts:
        keys = settings.observation_keys
        # An export holds the listed parts already joined.
        if keys and len(features.observed) == 1 and not any(map(features.find, keys)):
            keys = None
        return encoder, {None: list(map(features.pick, keys or _only_fitting(features, encoder.raw_space, env)))}
    for key in map(str, encoder.parts):
        if key not in pairs and (found := features.find(key)):
            pairs[key] = [found]
    if not pairs:
        joined = Encoder(encoder.space, None)
        if (pairing := _by_shape(joined.parts, {}, features)).keys() == joined.parts.keys():
            return joined, pairing
    pairing = _by_shape(encoder.parts, {key: pairs[str(key)] for key in encoder.parts if str(key) in pairs}, features)
    for key, space in encoder.parts.items():
        if key not in pairing:
            raise InputError(
                f"{env} gives {key!r}, of shape {space.shape}, and which of {features.listing()} that is, is unclear. "
                f"Say so in observation_pairs, such as {{{key}: NAME}} or {{{key}: 'NAME[:2]'}} for some entries, "
                "or leave it out of observation_keys."
            )
    return encoder, {key: pairing[key] for key in encoder.parts}


def _by_shape(parts: Mapping[Any, Any], paired: Pairing, features: Features) -> Pairing:
    """Add each pair whose two sides could go with nothing else."""
    free = [
        name for name in features.observed if not any(p.feature == name for picks in paired.values() for p in picks)
    ]
    fitting = {
        key: [name for name in free if features.could_be(name, parts[key])] for key in parts if key not in paired
    }
    wanted = [name for names in fitting.values() for name in names]
    return paired | {
        key: [Pick(names[0])] for key, names in fitting.items() if len(names) == 1 == wanted.count(names[0])
    }


def _only_fitting(features: Features, space: Any, env: str) -> list[str]:
    fitting = [name for name in features.observed if features.could_be(name, space)]
    if len(fitting) == 1 or len(features.observed) == 1:
        return fitting or features.observed
    if not features.observed:
        raise InputError(f"none of its observations are numbers or pictures: {features.listing()}.")
    first, second = features.observed[:2]
    raise InputError(
        f"it has several kinds of observation: {features.listing()}. List in observation_keys those that make up "
        f"{env}'s {space.shape}, in the order of its entries, which r2rise cannot check. "
        f'["{first}", "{second}"] joins two end to end, and '
        f'["{first}[0]", "{second}[0]", "{first}[1]", "{second}[1]"] takes their entries in turn.'
    )
