"""Observation statistics that stable-baselines3's VecNormalize pickled beside a policy."""

import pickle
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


def statistics_beside(policy: Path) -> Path | None:
    """RL Zoo keeps them in a folder named like the policy; others keep them next to it."""
    for folder in (policy.with_suffix(""), policy.parent):
        found = sorted(p for p in folder.glob("*.pkl") if "vecnormalize" in p.name.lower().replace("_", ""))
        if len(found) > 1:
            raise InputError(
                f"expert.policy: {[p.name for p in found]} could each hold the observation statistics of {policy}. "
                "Move the policy and its own statistics to a folder of their own."
            )
        if found:
            return found[0]
    return None


def read_statistics(path: Path, shape: tuple[int, ...]) -> Statistics | None:
    try:
        with path.open("rb") as stream:
            saved = _InertReader(stream).load().state
        if not saved["norm_obs"]:
            return None
        mean, var = (_array(saved["obs_rms"].state[name]).reshape(shape) for name in ("mean", "var"))
        return Statistics(mean, var, float(saved["clip_obs"]), float(saved["epsilon"]))
    except Exception as error:
        raise InputError(
            f"expert.policy: cannot take observation statistics of shape {shape} from {path} ({error!r}), and the "
            "policy would act wrongly without them. Load both in a function, and set expert.policy to my_module:act."
        ) from error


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
