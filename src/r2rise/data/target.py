"""The spaces that demonstrations are fitted to, and their form as JSON, by which a dataset needs no environment."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from r2rise.data.observations import Encoder


@dataclasses.dataclass(frozen=True)
class Target:
    """An environment's spaces or, with no `env`, the data's own."""

    encoder: Encoder
    action_space: spaces.Discrete | spaces.Box
    env: str | None = None
    # The longest episode that the environment can give, where it has a limit.
    step_limit: int | None = None
    # Rows of the images, from the top and from the bottom, that learners must not see.
    hidden_rows: tuple[int, int] = (0, 0)
    # Gymnasium's EnvSpec as JSON, where that alone rebuilds the environment.
    spec: str | None = None
    # Gives the encoded first observations of some episodes. Called only when the data looks foreign.
    starts: Callable[[], np.ndarray] | None = None

    def to_json(self) -> dict[str, Any]:
        raw = self.encoder.raw_space
        used = spaces.Dict(list(self.encoder.parts.items())) if isinstance(raw, spaces.Dict) else raw
        described = {"observations": _to_json(used), "actions": _to_json(self.action_space)}
        return described | {"env": self.env, "step_limit": self.step_limit, "spec": self.spec}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Target":
        encoder = Encoder(_from_json(saved["observations"]), None)
        return cls(encoder, _from_json(saved["actions"]), saved["env"], saved["step_limit"], spec=saved["spec"])


def space_of_actions(actions: np.ndarray) -> spaces.Discrete | spaces.Box:
    """A single column of a few whole numbers from 0 is a choice.

    Anything else has no bounds, since the data's own range would tell learners of frames that they must not see.
    """
    rows = actions.reshape(len(actions), -1)
    most = 1000 if actions.dtype.kind in "biu" else 32
    if rows.shape[1] == 1 and rows.min() >= 0 and rows.max() < most and (rows == rows.astype(int)).all():
        return spaces.Discrete(max(2, int(rows.max()) + 1))
    return spaces.Box(-np.inf, np.inf, rows.shape[1:])


def _to_json(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "parts": [[key, _to_json(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [_to_json(part) for part in space]}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    low, high = (b.flat[0].item() if (b == b.flat[0]).all() else b.tolist() for b in (space.low, space.high))
    return {"type": "Box", "low": low, "high": high, "shape": space.shape, "dtype": space.dtype.name}


def _from_json(saved: dict[str, Any]) -> Any:
    match saved["type"]:
        case "Dict":
            return spaces.Dict([(key, _from_json(part)) for key, part in saved["parts"]])
        case "Tuple":
            return spaces.Tuple(map(_from_json, saved["parts"]))
        case "Discrete":
            return spaces.Discrete(saved["n"], start=saved["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(saved["nvec"], start=saved["start"])
        case "MultiBinary":
            return spaces.MultiBinary(saved["n"])
    low, high = (np.full(saved["shape"], saved[bound], saved["dtype"]) for bound in ("low", "high"))
    return spaces.Box(low, high, dtype=saved["dtype"])
