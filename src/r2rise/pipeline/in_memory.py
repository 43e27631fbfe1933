"""Handing what exists only in a notebook or a script to jobs, which are other processes.

Functions and classes are pickled into a module, so that they have import paths like any user's code.
"""

import dataclasses
import importlib
import os
import re
import sys
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import cloudpickle
import gymnasium as gym
import numpy as np

from r2rise import usercode
from r2rise.config.study_file import FREE_FORM
from r2rise.data.formats import InMemory, locate
from r2rise.data.formats.arrays.rows import flattened
from r2rise.errors import InputError
from r2rise.files import write_text
from r2rise.pipeline.given_files import DATASETS

MODULE, REGISTRY = "in_memory", "in_memory_registry"


class Handover:
    """Inside its block, this process finds the modules too, with the caller's own objects in them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.objects: dict[str, Any] = {}
        # A module for jobs to import before they make an environment.
        self.prelude: str | None = None

    def __enter__(self) -> Self:
        self.path, self.without_bytecode = list(sys.path), sys.dont_write_bytecode
        return self

    def __exit__(self, *_: object) -> None:
        sys.path[:], sys.dont_write_bytecode = self.path, self.without_bytecode
        sys.modules.pop(MODULE, None)

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The same settings, as a study file would give them."""
        plain = {
            key: self._data(key, value) if key in DATASETS else self._plain(value, key) for key, value in given.items()
        }
        envs = plain.get("env", [])
        if specs := {env: _standalone(gym.registry[env]) for env in np.ravel(envs).tolist() if env in gym.registry}:
            self.prelude = REGISTRY
            self._write(REGISTRY, "import gymnasium\n\ngymnasium.registry.update", specs)
        self._write(MODULE, "globals().update", self.objects)
        sys.modules[MODULE] = types.ModuleType(MODULE)
        vars(sys.modules[MODULE]).update(self.objects)
        importlib.invalidate_caches()
        return plain

    def _write(self, module: str, statement: str, objects: dict[str, Any]) -> None:
        try:
            pickled = cloudpickle.dumps(objects)
        except Exception as error:
            raise InputError(
                f"{', '.join(objects)} cannot be sent to other processes ({error}). "
                "Make what it needs inside it, or move it into a file and import it."
            ) from error
        write_text(self.folder / f"{module}.py", f"import pickle\n{statement}(pickle.loads({pickled!r}))\n")

    def _data(self, key: str, value: Any) -> Any:
        listed = value if isinstance(value, list | tuple) else [value]
        if value is None or (listed and all(isinstance(one, str | os.PathLike) for one in listed)):
            return self._plain(value, key)
        source = locate(value)
        assert isinstance(source, InMemory)
        np.savez(path := self.folder / f"{key}-in-memory.npz", **flattened(source.tree))
        return str(path)

    def _plain(self, value: Any, key: str, *, free_form: bool = False) -> Any:
        """Below `free_form`, values go to other people's code as they are, so an import path would not do."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.ndarray | np.generic) or hasattr(value, "to_numpy"):
            return self._plain(value.tolist(), key, free_form=free_form)
        if isinstance(value, list | tuple | range):
            return [self._plain(item, key, free_form=free_form) for item in value]
        if isinstance(value, Mapping):
            inner = free_form or key in FREE_FORM
            return {self._plain(name, key): self._plain(item, key, free_form=inner) for name, item in value.items()}
        if callable(value) and not free_form:
            return self._import_path(value)
        fix = (
            "Give its id, or a function that makes one."
            if isinstance(value, gym.Env)
            else ("Give plain values, or bind it with functools.partial.")
        )
        raise InputError(f"{key}: a {type(value).__name__} cannot be a setting. {fix}")

    def _import_path(self, value: Any) -> str:
        module, name = getattr(value, "__module__", None) or "__main__", getattr(value, "__name__", "")
        importable = module != "__main__" and vars(sys.modules.get(module, sys)).get(name) is value
        if importable and usercode.source_file(module):
            return f"{module}:{name}"
        name = re.sub(r"\W", "", name or getattr(value, "func", type(value)).__name__)
        while self.objects.setdefault(name, value) is not value:
            name += "_"
        return f"{MODULE}:{name}"


def _standalone(spec: gym.envs.registration.EnvSpec) -> gym.envs.registration.EnvSpec:
    """A job's __main__ is not the caller's."""
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        return dataclasses.replace(spec, entry_point=usercode.load(spec.entry_point))
    return spec
