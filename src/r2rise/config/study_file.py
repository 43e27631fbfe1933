"""From study files and command-line settings to a typed config."""

import copy
import difflib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from r2rise.config import Config, Override
from r2rise.config.fields import IMPORT_PATH
from r2rise.errors import InputError

# Settings whose values go to other people's code, so that no schema converts them.
FREE_FORM = ("env_kwargs", "learner_kwargs", "wrappers")
# Settings that name files. `groups` may name a column instead, and the others a function or a Hub id.
PATHS = ("demos", "rollouts", "outcomes", "watch", "groups", "expert.policy")
HUB_ID = re.compile(r"hf://.+|\w[\w.-]*/[\w.-]+(@.+)?")
# What a line with nothing after its colon holds, unlike one that says null.
BLANK = object()
# The `env` of a study that has no simulator.
NO_ENV = "offline"


def read_config(files: Sequence[Path], given: Mapping[str, Any]) -> Config:
    """Later files go over earlier ones, and the given settings over all."""
    merged: dict[str, Any] = {"name": files[-1].stem} if files else {}
    for file in files:
        _merge(merged, _anchored(read_settings(file), file.parent))
    _merge(merged, _anchored(copy.deepcopy(dict(given)), Path.cwd()))
    if "env" not in merged and (merged.get("rollouts") or merged.get("learners") in ("command", ["command"])):
        merged["env"] = NO_ENV
    if merged.get("demos") and "env" not in merged:
        raise InputError(
            "env: is missing. Name the environment of the demonstrations, as in env=Pendulum-v1. "
            "Without one, give logged `rollouts`, or use `r2rise audit`."
        )
    return _validated(merged)


def config_text(config: Config) -> str:
    """Every setting, as a study file that runs the same study."""
    return yaml.safe_dump(config.model_dump(), sort_keys=False, allow_unicode=True, default_flow_style=None)


def parse_settings(entries: Sequence[str]) -> dict[str, Any]:
    """From the command line's KEY=VALUE words, where a key may be dotted, as in bc.steps=2000."""
    settings: dict[str, Any] = {}
    for entry in entries:
        key, equals, text = entry.partition("=")
        if not (key and equals):
            raise InputError(f"--config takes every word after it as KEY=VALUE. Put {entry!r} before it, or quote it.")
        if not text.strip():
            raise _blank(key)
        value: Any = _typed(text) if key.startswith(FREE_FORM) or text == "null" else text
        if text.startswith(("[", "{")) and text.endswith(("]", "}")):
            try:
                value = _without_blanks(yaml.load(text, _Loader), key)
            except yaml.YAMLError as error:
                raise InputError(f"{key}: cannot read {text!r}: {error}{_quoting_advice(error)}") from None
        _merge(settings, nested({key: value}))
    return settings


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With each dotted key, such as bc.steps, as a section's."""
    merged: dict[str, Any] = {}
    for key, value in settings.items():
        # A learner's import path may have dots of its own.
        parts = re.fullmatch(r"(learner_kwargs)\.([\w.]+:\w+)\.(.+)", key)
        for part in reversed(parts.groups() if parts else key.split(".")):
            value = {part: value}
        _merge(merged, value)
    return merged


def from_snakemake(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Snakemake's own --config gives None for a blank, and leaves every number inside a mapping as text."""
    if blank := [key for key, value in settings.items() if value is None]:
        raise _blank(blank[0])
    return {key: _typed(value) if key in FREE_FORM else value for key, value in settings.items()}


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
_Loader.add_constructor("tag:yaml.org,2002:null", lambda _, node: None if node.value else BLANK)
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def _typed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    return yaml.load(value, _Loader) if isinstance(value, str) and re.fullmatch(r"[-+.]*\w[-+.\w]*", value) else value


def read_settings(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            settings = yaml.load(stream, _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read the study file {file}: {error}{_quoting_advice(error)}") from None
    if not (isinstance(settings, dict) and settings):
        raise InputError(f"{file} sets nothing. A study file holds lines of the form `key: value`.")
    return _without_blanks(settings, "")


def _quoting_advice(error: Exception) -> str:
    brackets = "but got '['" in str(error)
    return '\nPut quotes around a name with brackets, as in ["qpos[0]", "qvel[0]"].' if brackets else ""


def _without_blanks(value: Any, key: str) -> Any:
    """A section whose lines are all commented out is as if it were not there. Any other blank is a slip."""
    if isinstance(value, list):
        return [_without_blanks(item, key) for item in value]
    if isinstance(value, dict):
        inner = {name: f"{key}.{name}".lstrip(".") for name in value}
        present = (name for name in value if value[name] is not BLANK or not _is_section(inner[name]))
        return {name: _without_blanks(value[name], inner[name]) for name in present}
    if value is BLANK and not key.removeprefix("overrides.set.").startswith(FREE_FORM):
        raise _blank(key)
    return None if value is BLANK else value


def _is_section(key: str) -> bool:
    default: Any = Config()
    for part in key.removeprefix("overrides.set.").split("."):
        default = getattr(default, part, None)
    return isinstance(default, BaseModel) or default in ({}, [])


def _blank(key: str) -> InputError:
    return InputError(f"{key}: is blank. Give it a value, or leave it out. Is a shell variable unset?")


def _merge(base: dict[str, Any], changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(base.setdefault(key, {}), dict):
            _merge(base[key], value)
        else:
            base[key] = value


def _anchored(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make paths absolute, taking relative ones from the folder of the file that gives them."""

    def anchor(value: Any, key: str) -> Any:
        if isinstance(value, list | tuple):
            return value if key == "groups" else [anchor(item, key) for item in value]
        if not (isinstance(value, str | os.PathLike) and (text := os.fspath(value))):
            return value
        path = os.path.normpath(folder.absolute() / Path(text).expanduser())
        if key == "watch" or Path(path).is_file():
            return path
        if key in ("groups", "outcomes"):
            return path if text.lower().endswith(".csv") else text
        on_the_hub = HUB_ID.fullmatch(text) and not Path(path).parent.exists()
        return text if on_the_hub or IMPORT_PATH.fullmatch(text) else path

    for key in PATHS:
        section, _, name = key.rpartition(".")
        holder = settings.get(section) if section else settings
        if isinstance(holder, dict) and name in holder:
            holder[name] = anchor(holder[name], key)
    command = settings.get("command")
    if isinstance(command, dict) and (
        command.get("train") or command.get("evaluate") or command.get("folder", ".") != "."
    ):
        command["folder"] = anchor(command.get("folder", "."), "watch")
    for override in settings["overrides"] if isinstance(settings.get("overrides"), list) else ():
        if isinstance(override, dict) and isinstance(override.get("set"), dict):
            _anchored(override["set"], folder)
    return settings


def _validated(settings: dict[str, Any], prefix: str = "") -> Config:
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
