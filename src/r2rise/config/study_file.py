"""From study files and command-line settings to a typed config."""

import copy
import difflib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from r2rise.config import Config, Override
from r2rise.config.fields import IMPORT_PATH
from r2rise.errors import InputError

# Settings whose values go to other people's code, so that no schema converts them.
FREE_FORM = ("env_kwargs", "learner_kwargs", "wrappers")


def read_config(files: Sequence[Path], given: Mapping[str, Any]) -> Config:
    """Later files go over earlier ones, and the command line over all."""
    merged: dict[str, Any] = {"name": files[-1].stem} if files else {}
    for file in files:
        _merge(merged, _anchored(read_settings(file), file.parent))
    typed = {key: _typed(value) if key in FREE_FORM else copy.deepcopy(value) for key, value in given.items()}
    _merge(merged, _anchored(typed, Path.cwd()))
    if merged.get("demos") and "env" not in merged:
        raise InputError("env: is missing. Name the environment of the demonstrations, as in env=Pendulum-v1.")
    return _validated(merged)


def narrowed(config: Config, env: str, learner: str | None = None) -> Config:
    """The config with the overrides for an environment, or for one learner in it, applied in order."""
    settings = config.model_dump(exclude={"overrides"})
    for override in config.overrides:
        if env in (override.env or [env]) and (not override.learner or learner in override.learner):
            _merge(settings, override.set)
    return _validated(settings, "overrides.set.")


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, keeps a date as text, and reads 1e-3 as a number."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice; keep one", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def _typed(value: Any) -> Any:
    """Snakemake leaves every number inside a --config mapping as text."""
    if isinstance(value, Mapping):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    return yaml.load(value, _Loader) if isinstance(value, str) and re.fullmatch(r"[-+.]*\w[-+.\w]*", value) else value


def read_settings(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            settings = yaml.load(stream, _Loader) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read the study file {file}: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{file} must hold lines of the form `key: value`.")
    return settings


def _merge(base: dict[str, Any], changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(base.setdefault(key, {}), dict):
            _merge(base[key], value)
        else:
            base[key] = value


def _anchored(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make paths absolute, taking relative ones from the folder of the file that gives them."""

    def anchor(path: str) -> str:
        return os.path.normpath(folder.absolute() / Path(path).expanduser())

    if isinstance(settings.get("demos"), str) and settings["demos"]:
        settings["demos"] = anchor(settings["demos"])
    policy = settings["expert"].get("policy") if isinstance(settings.get("expert"), dict) else None
    if isinstance(policy, str) and not IMPORT_PATH.fullmatch(policy) and not policy.startswith("hf://"):
        settings["expert"]["policy"] = anchor(policy)
    for override in settings["overrides"] if isinstance(settings.get("overrides"), list) else ():
        if isinstance(override, dict) and isinstance(override.get("set"), dict):
            _anchored(override["set"], folder)
    return settings


def _validated(settings: dict[str, Any], prefix: str = "") -> Config:
    # YAML reads a section whose lines are all commented out as null.
    sections = {key for key, field in Config.model_fields.items() if hasattr(field.default, "model_dump")}
    try:
        return Config.model_validate({k: v for k, v in settings.items() if v is not None or k not in sections})
    except ValidationError as error:
        raise InputError("\n".join(prefix + _explain(each) for each in error.errors())) from None


def _explain(error: Any) -> str:
    *parents, last = [part for part in error["loc"] if not isinstance(part, int)] or error["loc"]
    key = ".".join(map(str, [*parents, last]))
    if error["type"] != "extra_forbidden":
        return f"{key}: {error['msg'].removeprefix('Value error, ')} (got {error['input']!r})."
    section: Any = Config
    for parent in parents:
        section = Override if parent == "overrides" else section.model_fields[parent].annotation
    close = difflib.get_close_matches(str(last).lower(), section.model_fields, 1)
    fix = f"Did you mean {close[0]}?" if close else f"The keys here are {', '.join(section.model_fields)}."
    return f"{key}: unknown key. {fix}"
