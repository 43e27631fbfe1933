"""Episodes in memory, in the forms in which notebooks hold them."""

import dataclasses
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from r2rise.data.formats import npz, table
from r2rise.data.formats.arrays.names import Role, role_of
from r2rise.data.formats.arrays.rows import flattened
from r2rise.data.formats.arrays.tree import read_tree
from r2rise.data.recording import Recording
from r2rise.errors import InputError

FORMS = (
    "a path, a dict of arrays, a DataFrame, or a list of episodes, each a dict such as {'obs': ..., 'actions': ...}, "
    "an (observations, actions) pair, an imitation trajectory or a Minari episode"
)


class InMemory:
    """The episodes as a tree of arrays. An iterator is gone through here, once."""

    def __init__(self, demos: Any) -> None:
        fields = _fields(demos)
        if fields is None and not isinstance(demos, Iterable):
            raise InputError(f"demos: give {FORMS}, not {type(demos).__name__}.")
        episodes = list(demos) if fields is None else _ragged_episodes(fields)
        if episodes is None:
            self.tree = _tree(fields)
        elif episodes and _is_one_step(episodes[0]):
            self.tree = _tree(episodes)
        else:
            self.tree = {f"episode_{i}": _episode(episode, i) for i, episode in enumerate(episodes)}

    def __str__(self) -> str:
        return "the episodes in memory"


def read(demos: InMemory, step_limit: int | None = None) -> Recording:
    if not demos.tree:
        raise InputError("it holds no episodes.")
    return read_tree(demos.tree, "arrays in memory", npz.writer, step_limit, "dataset")


def fingerprint(demos: InMemory) -> str:
    digest = hashlib.sha256()
    for name, array in flattened(demos.tree).items():
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:16]


def _fields(value: Any) -> dict[str, Any] | None:
    if hasattr(value, "columns"):
        return table.grouped({str(name): _tree(value[name].tolist()) for name in value.columns})[0]
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "unwrap"):  # imitation's DictObs
        return value.unwrap()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._asdict() if hasattr(value, "_asdict") else None


def _ragged_episodes(fields: dict[str, Any]) -> list[Any] | None:
    """Of {"obs": [first episode's, second's, ...], "actions": [...]} where their lengths differ."""
    actions = next((value for name, value in fields.items() if role_of(str(name)) is Role.ACTION), None)
    if not (isinstance(actions, list | tuple) or getattr(actions, "dtype", None) == np.dtype(object)):
        return None
    if len({len(each) if hasattr(each, "__len__") and np.ndim(each) else None for each in actions}) < 2:  # type: ignore[union-attr]
        return None
    return [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]


def _is_one_step(item: Any) -> bool:
    values = {role_of(str(name)): value for name, value in item.items()} if isinstance(item, Mapping) else {}
    if (action := _tree(values.get(Role.ACTION))) is None or isinstance(action, dict):
        return False
    flagged = any(np.ndim(values[role]) == 0 for role in (Role.DONE, Role.TIMEOUT) if role in values)
    return action.ndim == 0 or (action.ndim == 1 and action.dtype.kind == "f" and flagged)


def _episode(episode: Any, number: int) -> dict[str, Any]:
    if type(episode) in (tuple, list) and len(episode) in (2, 3) and not all(isinstance(e, Mapping) for e in episode):
        episode = dict(zip(("obs", "actions", "rewards"), episode, strict=False))
    tree = _tree(episode)
    if not isinstance(tree, dict):
        raise InputError(f"demos: episode {number} is a {type(episode).__name__}. Give {FORMS}.")
    return tree


def _tree(value: Any) -> Any:
    """Arrays, in dicts. What is neither numbers nor text, or differs in shape from step to step, becomes None."""
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        value = value.tolist()
    if isinstance(value, list) and value and all(isinstance(step, Mapping) for step in value):
        value = {key: [step[key] for step in value] for key in value[0] if all(key in step for step in value)}
    if (fields := _fields(value)) is not None:
        parts = {str(key): _parts(part) for key, part in fields.items()}
        return {key: part for key, part in parts.items() if part is not None}
    try:
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except ValueError:
        return None
    return None if array.dtype.hasobject else array


def _parts(value: Any) -> Any:
    """A tuple of arrays that is shorter than each of them is a Tuple space's batch, and not a run of steps."""
    if type(value) is tuple and all(np.ndim(part) and len(part) > len(value) for part in value):
        return _tree(dict(enumerate(value)))
    return _tree(value)
