"""Observation statistics that stable-baselines3's VecNormalize pickled beside a policy."""

import json
import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from r2rise.errors import InputError


class Statistics(NamedTuple):
    mean: np.ndarray
    var: np.ndarray
    clip: float = 10.0
    epsilon: float = 1e-8

    def apply(self, observations: np.ndarray) -> np.ndarray:
        scaled = (observations - self.mean) / np.sqrt(self.var + self.epsilon)
        return scaled.clip(-self.clip, self.clip).astype(np.float32)


def saved_fields(policy: Path) -> dict[str, Any]:
    """The plain JSON fields of a stable-baselines3 zip."""
    try:
        with zipfile.ZipFile(policy) as file:
            return dict(json.loads(file.read("data")))
    except Exception as error:
        raise InputError(f"expert.policy: {policy} is not a stable-baselines3 policy file ({error}).") from error


def statistics_beside(policy: Path) -> Path | None:
    """The statistics of a policy that was trained under VecNormalize. Any other has none, whatever lies beside it."""
    if saved_fields(policy).get("_last_original_obs") is None:
        return None
    places = (
        (policy.with_suffix(""), "*.pkl"),
        (policy.parent, f"*_{_checkpoint(policy)}.pkl"),
        (policy.parent, "*.pkl"),
        (policy.parent, "*/vecnormalize.pkl"),  # RL Zoo's, in a folder named after the environment
    )
    for folder, pattern in places:
        found = sorted(path for path in folder.glob(pattern) if _could_belong(path, policy))
        if len(found) > 1:
            raise InputError(
                f"expert.policy: {[str(p.relative_to(folder)) for p in found]} could each hold the observation "
                f"statistics of {policy}. Move the policy and its own statistics to a folder of their own."
            )
        if found:
            return found[0]
    raise InputError(
        f"expert.policy: {policy} was trained under VecNormalize, and would act wrongly without its observation "
        f"statistics. Put them at {policy.with_suffix('') / 'vecnormalize.pkl'}, or load the policy in a function "
        "and set expert.policy to my_module:act."
    )


def read_statistics(path: Path, shapes: Mapping[Any, tuple[int, ...]]) -> dict[Any, Statistics]:
    """For each part of the observation that was normalised. `shapes` has the one key None unless that is a dict."""
    try:
        with path.open("rb") as stream:
            saved = _InertReader(stream).load().state
        if not saved["norm_obs"]:
            return {}
        running = saved["obs_rms"] if isinstance(saved["obs_rms"], dict) else {None: saved["obs_rms"]}
        limits = float(saved["clip_obs"]), float(saved["epsilon"])
        statistics = {}
        for key, moments in running.items():
            mean, var = (_array(moments.state[name]).reshape(shapes[key]) for name in ("mean", "var"))
            statistics[key] = Statistics(mean, var, *limits)
        return statistics
    except Exception as error:
        raise InputError(
            f"expert.policy: cannot take observation statistics of shape {', '.join(map(str, shapes.values()))} from "
            f"{path} ({error!r}), and the policy would act wrongly without them. Load both in a function, and set "
            "expert.policy to my_module:act."
        ) from error


def _could_belong(path: Path, policy: Path) -> bool:
    named = "vecnormalize" in path.name.lower().replace("_", "")
    return named and _checkpoint(path) in (None, _checkpoint(policy))


def _checkpoint(path: Path) -> str | None:
    """CheckpointCallback ends the names of a policy and of its statistics with the same count of steps."""
    found = re.search(r"\d+_steps$", path.stem)
    return found[0] if found else None


class _Inert:
    """Stands in for every class and function that a pickle names, and only remembers its arguments."""

    args: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        """Mappings' entries are not needed."""

    def extend(self, items: Any) -> None:
        """Nor are sequences'."""


class _InertReader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Inert]:
        return _Inert


def _array(stand_in: _Inert) -> np.ndarray:
    """NumPy pickles an array's state as (version, shape, dtype, order, bytes), or from protocol 5 as arguments."""
    data, dtype = (stand_in.state[4], stand_in.state[2]) if stand_in.state else stand_in.args[:2]
    return np.frombuffer(data, {"f4": "<f4", "f8": "<f8"}[dtype.args[0]])
