"""A study checked against the world before any job runs: its files exist, and its environments can be built."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from r2rise import limits, usercode
from r2rise.config import Config
from r2rise.config.fields import IMPORT_PATH
from r2rise.config.study_file import NO_ENV, narrowed, read_config
from r2rise.data.export.converted import require_fit
from r2rise.data.observations import Encoder
from r2rise.environments import Task, make_simulator
from r2rise.errors import InputError
from r2rise.faults.save import read_reasons
from r2rise.files import value_digest, write_text
from r2rise.learners import recipe
from r2rise.learners.command import CommandRecipe
from r2rise.pipeline import given_files
from r2rise.pipeline.code import Watched, own_code, users_code, watch_file
from r2rise.pipeline.layout import CACHE, folder_name, project_folder
from r2rise.pipeline.nodes import Node
from r2rise.scoring.external_table import entered_digest

# Environments whose code is not the user's.
STOCK = ("gymnasium.", "ale_py", "__main__")


class EnvStudy(BaseModel):
    """The part of a study that is about one environment, with overrides applied."""

    config: Config
    learners: dict[str, Config]
    images: bool
    game: str | None
    episode_seconds: float
    # Of the user's files, by the setting that names them.
    fingerprints: dict[str, str]
    # The user's code that makes the environment, and that each learner runs: import paths, or files.
    env_code: list[str]
    learner_code: dict[str, list[str]]
    # The slow imports that training will make.
    imports: list[str]
    # For each episode, if the demonstrations have been audited under the study's name.
    audit_reasons: list[str]


class Study(BaseModel):
    """A config with everything outside it pinned down. Jobs read this, never the user's study file."""

    config: Config
    envs: dict[str, EnvStudy]
    cache_folder: str
    code_folders: list[str]
    # r2rise's modules and the user's, and the files under `watch`.
    code: dict[str, Watched]
    # A module that jobs import first, which registers environments.
    prelude: str | None

    @property
    def cache(self) -> Path:
        return Path(self.cache_folder)

    def inputs(self, nodes: Iterable[Node]) -> dict[str, str]:
        """A digest of each setting, file and module that these nodes come from, to tell users which has changed."""
        inputs: dict[str, Any] = {}
        for key, value in self.config.model_dump(mode="json").items():
            parts = {f"{key}.{name}": part for name, part in value.items()} if isinstance(value, dict) else {}
            inputs |= parts if isinstance(getattr(self.config, key), BaseModel) else {key: value}
        for key in {key for env in self.envs.values() for key in env.fingerprints}:
            inputs[key] = [env.fingerprints.get(key) for env in self.envs.values()]
        run = {name: digest for node in nodes for name, digest in node.code.items()}
        code = {name if name.startswith("r2rise") else self.code[name].path: digest for name, digest in run.items()}
        return {name: value_digest(value) for name, value in inputs.items()} | code


def freeze(study: Study) -> str:
    """The study as a file for its jobs, so that editing the study file cannot disturb a run."""
    text = yaml.dump(study.model_dump(), Dumper=yaml.CSafeDumper, sort_keys=False)
    path = study.cache / "runs" / f"{value_digest(text)}.yaml"
    write_text(path, text)
    return str(path.resolve())


def thaw(path: str) -> Study:
    study = Study.model_validate(yaml.load(Path(path).read_bytes(), yaml.CSafeLoader))
    usercode.search_in(study.code_folders)
    return study


def load_study(files: Sequence[Path], given: Mapping[str, Any]) -> Study:
    """The default study is a base only when nothing names another, so that its settings never leak into one."""
    if not files and not {"env", "demos", "rollouts"} & set(given):
        defaults = (Path.cwd() / "config.yaml", project_folder() / "config.yaml")
        files = [next(path for path in defaults if path.exists())]
    return check_study(read_config(files, given), [*(file.parent for file in files), Path.cwd()], CACHE)


def check_study(config: Config, code_folders: Sequence[Path], cache: Path, prelude: str | None = None) -> Study:
    folders = [os.fspath(folder.absolute()) for folder in code_folders]
    usercode.search_in(folders)
    _require_own_folders("env", config.env)
    code = own_code() | (users_code(prelude) if prelude else {})
    envs = {env: _env_study(config, env, cache, code) for env in config.env}
    learners = {learner for part in envs.values() for learner in part.learners}
    for override in config.overrides:
        if strays := (set(override.env) - set(envs)) | (set(override.learner) - learners):
            raise InputError(f"overrides: {sorted(strays)} is not in this study. Use one of {[*envs, *learners]}.")
    for watched in code.values():
        watched.imports = [name for name in watched.imports if name in code]
    return Study(config=config, envs=envs, cache_folder=str(cache), code_folders=folders, code=code, prelude=prelude)


def task_for(config: Config, env: str, *, evaluation: bool = False) -> Task:
    """The expert and the recorder meet the environment without evaluation's cap and metric."""
    task = Task(env, config.env_kwargs, config.wrappers, config.observation_keys, config.indicators)
    return replace(task, max_episode_steps=config.max_episode_steps, metric=config.metric) if evaluation else task


def _env_study(whole: Config, env: str, cache: Path, code: dict[str, Watched]) -> EnvStudy:
    """The user's code joins `code` before any of it is imported, so that a later edit is noticed."""
    config = given_files.fetched(narrowed(whole, env))
    fingerprints = given_files.fingerprints(config, cache)
    learners = {name: narrowed(whole, env, name) for name in config.learners}
    learners |= {own.stand_in: narrowed(whole, env, own.stand_in) for own in learners.values() if own.stand_in}
    # Each gets the paths of what has been fetched.
    paths = {key: getattr(config, key) for key in (*given_files.DATASETS, "expert")}
    learners = {name: own.model_copy(update=paths) for name, own in learners.items()}
    _require_own_folders("learners", config.learners)
    if strays := set(config.learner_kwargs) - set(learners):
        raise InputError(f"learner_kwargs: {sorted(strays)} is not one of the learners, {list(learners)}.")
    code |= {path: watch_file(Path(path)) for path in config.watch}
    code |= _code_of("env", [env]) | _code_of("wrappers", [path for path, _ in config.wrappers])
    code |= _code_of("metric", [config.metric]) | _code_of("record.planted_operator", [config.record.planted_operator])
    code |= _code_of("expert.policy", filter(IMPORT_PATH.fullmatch, [config.expert.policy or ""]))
    code |= _code_of("learners", learners)

    task, simulator, env_code = task_for(config, env, evaluation=True), None, [env]
    if env == NO_ENV:
        encoder = _encoder_without_an_env(config)
    else:
        # The module that registers an environment may name its class only in a string.
        if task.spec and isinstance(task.spec.entry_point, str) and not task.spec.entry_point.startswith(STOCK):
            env_code.append(task.spec.entry_point)
            code |= _code_of("env", env_code[1:])
        _check_task(config, task)
        simulator = make_simulator(task)
        _check_recording(config, encoder := simulator.encoder)

    learner_code, imports = {}, list[str]()
    for name, own in learners.items():
        _check_limits(own)
        for kind in own.curation.export if own.curation.budget else ():
            require_fit(kind, encoder)
        learner = recipe(name, own, images=encoder.images)
        code |= _code_of(name, learner.user_code)
        learner_code[name] = list(learner.user_code)
        imports += learner.imports
        if isinstance(learner, CommandRecipe):
            code |= {str(path): watch_file(path) for path in learner.user_files}
            learner_code[name] += map(str, learner.user_files)
            if own.command.scorer == "hand":
                fingerprints["scores by hand"] = entered_digest(learner.runs_folder)
        elif simulator:
            learner.check(simulator.encoder.space, simulator.action_space)
        elif learner.needs_simulator or not config.rollouts:
            raise InputError(f"env: is missing, and {name} needs one to be played in. Name it, as in env=Pendulum-v1.")
    return EnvStudy(
        config=config,
        learners=learners,
        images=encoder.images,
        game=task.game if simulator else None,
        episode_seconds=simulator.episode_seconds if simulator else 0,
        fingerprints=fingerprints,
        env_code=env_code,
        learner_code=learner_code,
        imports=imports,
        audit_reasons=read_reasons(cache.parent / config.name / "audit", fingerprints.get("demos")),
    )


def _encoder_without_an_env(config: Config) -> Encoder:
    from r2rise.data.build import own_encoder

    if not config.demos:
        raise InputError("demos: is missing. Without an environment, there is no expert to record.")
    return own_encoder(config.demos, config)


def _code_of(key: str, import_paths: Iterable[str]) -> dict[str, Watched]:
    try:
        return {name: each for path in import_paths if ":" in path for name, each in users_code(path).items()}
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def _require_own_folders(key: str, names: list[str]) -> None:
    if len({folder_name(name).lower() for name in names}) < len(names):
        raise InputError(f"{key}: two of {names} would share a folder. Put them in separate studies.")


def _check_task(config: Config, task: Task) -> None:
    if config.demos and (config.expert.policy or config.record.planted_share):
        raise InputError(
            "demos: nothing is recorded when it is set. Remove it, or expert.policy and record.planted_share."
        )
    if task.game and (config.wrappers or not task.scores_by_reward):
        raise InputError(
            f"wrappers, metric: {task.id} runs on ALE's vector environment, which takes no wrappers and gives only "
            "rewards. Remove them."
        )
    if not task.game and config.indicators:
        raise InputError(f"indicators: only Atari games have them. For {task.id}, hide them with a wrapper.")


def _check_recording(config: Config, encoder: Encoder) -> None:
    record = config.record
    if record.planted_operator == "misaimed" and (len(record.planted_offset or ()),) != encoder.space.shape:
        raise InputError(
            f"record.planted_offset: give a number for each entry of an observation {encoder.space.shape}."
        )
    limits.require_within(
        "frames to record", record.episodes * (record.frames or 1), limits.FRAMES, "Lower record.episodes."
    )


def _check_limits(config: Config) -> None:
    retrains = (config.masks or 1) * len(config.levels) * len(config.seeds)
    limits.require_within("masks x levels x seeds", retrains, limits.RETRAINS, "Lower masks.")
    counts = {"episodes": config.episodes, "controls": config.controls}
    counts |= {"curation.budget": config.curation.budget, "curves.repeats": config.curves.repeats}
    for key, count in counts.items():
        limits.require_within(f"for {key}", count or 0, limits.REPEATS, f"Lower {key}.")
