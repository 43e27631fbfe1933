"""From study files and command-line settings to a checked study, before any job runs."""

import difflib
import importlib.util
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from r2rise import limits, usercode
from r2rise.config import BUILT_IN_LEARNERS, IMPORT_PATH, Config
from r2rise.environments import Task, make_simulator
from r2rise.errors import InputError
from r2rise.files import content_digest
from r2rise.paths import folder_name

INSTALL_IMITATION = "pip install --no-deps imitation==1.0.1 && pip install tqdm tensorboard"


class EnvFacts(BaseModel):
    """What planning needs to know of an environment."""

    images: bool
    game: str | None
    step_limit: int


class Study(BaseModel):
    """A config with everything outside it pinned down. Jobs read this, never the user's study file."""

    config: Config
    envs: dict[str, EnvFacts]
    # Content hashes of the user's files and code, by the setting's value.
    digests: dict[str, str]
    code_folders: list[str]


def load_study(files: Sequence[Path], overrides: Mapping[str, Any], default_study: Path) -> Study:
    """The default study is a base only when nothing names another, so that its settings never leak into one."""
    if not files and not {"env", "demos"} & set(overrides):
        files = [default_study]
    merged: dict[str, Any] = {"name": files[-1].stem} if files else {}
    for file in files:
        _merge(merged, _anchored(_read(file), file.parent))
    _merge(merged, _anchored(dict(overrides), Path.cwd()))
    if merged.get("demos") and "env" not in merged:
        raise InputError(
            "env: is missing. Name the environment that the demonstrations come from, as in env=Pendulum-v1."
        )
    try:
        config = Config.model_validate(merged)
    except ValidationError as error:
        raise InputError("\n".join(map(_explain, error.errors()))) from None

    folders = [str(folder.resolve()) for folder in (*(file.parent for file in files), Path.cwd())]
    usercode.search_in(folders)
    _check_combinations(config)
    config = _with_downloaded_expert(config)
    digests = _digests(config)
    return Study(config=config, envs={e: _facts(config, e) for e in config.env}, digests=digests, code_folders=folders)


def task_for(config: Config, env: str) -> Task:
    """The environment as the expert and the recorder meet it: evaluation's cap and metric are not part of it."""
    return Task(env, config.env_kwargs, config.wrappers, config.observation_keys, config.indicators.get(env))


class _NoRepeatedKeys(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice; keep one", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            settings = yaml.load(stream, _NoRepeatedKeys) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"cannot read the study file {file}: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{file} must hold lines of the form `key: value`.")
    return settings


def _merge(base: dict[str, Any], changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(base.setdefault(key, {}), dict):
            _merge(base[key], value)
        elif value is None and key in Config.model_fields:
            base.pop(key, None)  # a section whose lines are all commented out
        else:
            base[key] = value


def _anchored(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make paths absolute, taking relative ones from the folder of the file that gives them."""

    def anchor(path: str) -> str:
        return str((folder / Path(path).expanduser()).resolve())

    if isinstance(settings.get("demos"), str) and settings["demos"]:
        settings["demos"] = anchor(settings["demos"])
    policy = settings["expert"].get("policy") if isinstance(settings.get("expert"), Mapping) else None
    if isinstance(policy, str) and not IMPORT_PATH.fullmatch(policy) and not policy.startswith("hf://"):
        settings["expert"] = {**settings["expert"], "policy": anchor(policy)}
    return settings


def _explain(error: Any) -> str:
    *parents, last = error["loc"]
    key = ".".join(str(part) for part in error["loc"] if not isinstance(part, int)) or str(last)
    if error["type"] != "extra_forbidden":
        return f"{key}: {error['msg'].removeprefix('Value error, ')} (got {error['input']!r})."
    section: Any = Config
    for parent in parents:
        section = typing.get_type_hints(section)[parent]
    close = difflib.get_close_matches(str(last).lower(), section.model_fields, 1)
    fix = f"Did you mean {close[0]}?" if close else f"The keys here are {', '.join(section.model_fields)}."
    return f"{key}: unknown key. {fix}"


def _check_combinations(config: Config) -> None:
    retrains = config.masks * len(config.levels) * len(config.seeds)
    limits.require_within("masks x levels x seeds", retrains, limits.RETRAINS, "Lower masks.")
    for key, count in {
        "episodes": config.episodes,
        "controls": config.controls,
        "curation.budget": config.curation.budget,
        "curves.repeats": config.curves.repeats,
    }.items():
        limits.require_within(f"for {key}", count, limits.REPEATS, f"Lower {key}.")
    if config.demos is not None and not (config.demos and Path(config.demos).exists()):
        raise InputError(f"demos: {config.demos!r} does not exist. A relative path starts at the study file's folder.")
    if config.demos and (config.expert.policy or config.record.planted_share):
        raise InputError(
            "demos: nothing is recorded when it is set. Remove it, or expert.policy and record.planted_share."
        )
    if {"gail", "imitation_bc"} & set(config.learners) and not importlib.util.find_spec("imitation"):
        raise InputError(f"learners: gail and imitation_bc need the imitation library. Run: {INSTALL_IMITATION}")
    for key, names, listed in (
        ("indicators", config.indicators, config.env),
        ("learner_kwargs", config.learner_kwargs, config.learners),
    ):
        if strays := set(names) - set(listed):
            raise InputError(f"{key}: {sorted(strays)} is not in this study. Use one of {listed}.")
    for key, listed in (("env", config.env), ("learners", config.learners)):
        if len({folder_name(name).lower() for name in listed} - {"figures"}) < len(listed):
            raise InputError(f"{key}: two of {listed} would share a folder. Put them in separate studies.")


def _with_downloaded_expert(config: Config) -> Config:
    if not (config.expert.policy or "").startswith("hf://"):
        return config
    from r2rise.experts.hub import download

    expert = config.expert.model_copy(update={"policy": str(download(str(config.expert.policy)))})
    return config.model_copy(update={"expert": expert})


def _digests(config: Config) -> dict[str, str]:
    from r2rise.experts.saved_statistics import statistics_beside

    code = {
        "env": config.env,
        "wrappers": [path for path, _ in config.wrappers],
        "metric": [config.metric],
        "learners": [name for name in config.learners if name not in BUILT_IN_LEARNERS],
        "record.planted_operator": [config.record.planted_operator],
    }
    digests = {config.demos: content_digest(Path(config.demos))} if config.demos else {}
    if (policy := config.expert.policy) and IMPORT_PATH.fullmatch(policy):
        code["expert.policy"] = [policy]
    elif policy:
        if not Path(policy).is_file():
            raise InputError(
                f"expert.policy: {policy} is not a file. Give an SB3 zip, hf://owner/repo or my_module:act."
            )
        digests[policy] = "".join(map(content_digest, filter(None, [Path(policy), statistics_beside(Path(policy))])))
    for key, paths in code.items():
        try:
            digests |= {path: usercode.digest(path) for path in paths if ":" in path}
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
    for env in filter(lambda env: ":" in env, config.env):
        # The registering module may name the environment's class only in a string.
        if isinstance(entry_point := task_for(config, env).spec.entry_point, str):
            digests[env] += usercode.digest(entry_point)
    return digests


def _facts(config: Config, env: str) -> EnvFacts:
    task = task_for(config, env)
    encoder = make_simulator(task).encoder
    if task.game and (config.wrappers or config.metric != "return"):
        raise InputError(f"wrappers, metric: {env} runs on ALE's vector environment, which takes neither. Remove them.")
    if not task.game and env in config.indicators:
        raise InputError(f"indicators: only Atari games have them. For {env}, hide them with a wrapper.")
    for name in {"bc", "imitation_bc"} & set(config.learners):
        if getattr(config, name).early_stop and (name != "bc" or not encoder.images):
            raise InputError(f"{name}.early_stop: only bc on images stops early. Remove it.")
    if "imitation_bc" in config.learners and config.imitation_bc.network != "nature":
        raise InputError("imitation_bc.network: imitation has only the Nature CNN. Remove it.")
    record = config.record
    if record.planted_operator == "misaimed" and (len(record.planted_offset or ()),) != encoder.space.shape:
        raise InputError(
            f"record.planted_offset: give one number for each entry of an observation {encoder.space.shape}."
        )
    if (
        "gail" in config.learners
        and encoder.images
        and config.gail.encoder == "expert"
        and (config.demos or config.expert.policy)
    ):
        raise InputError("gail.encoder: `expert` needs an expert trained by r2rise. Use `random`.")
    return EnvFacts(images=encoder.images, game=task.game, step_limit=config.max_episode_steps or task.step_limit)
