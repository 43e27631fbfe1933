"""A study checked against the world before any job runs: its files exist, and its environments can be built."""

import importlib.util
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from r2rise import limits, usercode
from r2rise.config import Config
from r2rise.config.fields import IMPORT_PATH
from r2rise.config.learners import BUILT_IN_LEARNERS
from r2rise.config.study_file import narrowed, read_config
from r2rise.data.observations import Encoder
from r2rise.environments import Task, make_simulator
from r2rise.errors import InputError
from r2rise.experts.saved_statistics import statistics_beside
from r2rise.files import content_digest
from r2rise.pipeline.paths import RESULTS, folder_name

INSTALL_IMITATION = "pip install --no-deps imitation==1.0.1 && pip install tqdm tensorboard"


class EnvStudy(BaseModel):
    """The part of a study that is about one environment, with overrides applied."""

    config: Config
    learners: dict[str, Config]
    images: bool
    game: str | None
    step_limit: int
    # Content hashes of the user's files and code, by the setting's value.
    digests: dict[str, str]


class Study(BaseModel):
    """A config with everything outside it pinned down. Jobs read this, never the user's study file."""

    config: Config
    envs: dict[str, EnvStudy]
    code_folders: list[str]


def load_study(files: Sequence[Path], given: Mapping[str, Any], project: Path) -> Study:
    """The default study is a base only when nothing names another, so that its settings never leak into one."""
    if not files and not {"env", "demos"} & set(given):
        files = [next(path for path in (Path.cwd() / "config.yaml", project / "config.yaml") if path.exists())]
    config = read_config(files, given)
    folders = [str(folder.absolute()) for folder in (*(file.parent for file in files), Path.cwd())]
    usercode.search_in(folders)
    _require_own_folders("env", config.env)
    envs = {env: _env_study(config, env) for env in config.env}
    learners = {learner for part in envs.values() for learner in part.learners}
    for override in config.overrides:
        if strays := (set(override.env) - set(envs)) | (set(override.learner) - learners):
            raise InputError(f"overrides: {sorted(strays)} is not in this study. Use one of {[*envs, *learners]}.")
    return Study(config=config, envs=envs, code_folders=folders)


def task_for(config: Config, env: str) -> Task:
    """The environment as the expert and the recorder meet it: evaluation's cap and metric are not part of it."""
    return Task(env, config.env_kwargs, config.wrappers, config.observation_keys, config.indicators)


def _env_study(whole: Config, env: str) -> EnvStudy:
    config = _with_downloaded_expert(narrowed(whole, env))
    task = task_for(config, env)
    digests = _file_digests(config) | _code_digests(config, task)
    encoder = make_simulator(task).encoder
    _check_source(config, task, encoder)
    _require_own_folders("learners", config.learners)
    learners = {learner: narrowed(whole, env, learner) for learner in config.learners}
    for learner, own in learners.items():
        _check_learner(own, learner, images=encoder.images)
    step_limit = config.max_episode_steps or task.step_limit
    return EnvStudy(
        config=config, learners=learners, images=encoder.images, game=task.game, step_limit=step_limit, digests=digests
    )


def _require_own_folders(key: str, names: list[str]) -> None:
    if len({folder_name(name).lower() for name in names}) < len(names):
        raise InputError(f"{key}: two of {names} would share a folder. Put them in separate studies.")


def _check_source(config: Config, task: Task, encoder: Encoder) -> None:
    if config.demos and (config.expert.policy or config.record.planted_share):
        raise InputError(
            "demos: nothing is recorded when it is set. Remove it, or expert.policy and record.planted_share."
        )
    if task.game and (config.wrappers or config.metric != "return"):
        raise InputError(
            f"wrappers, metric: {task.id} runs on ALE's vector environment, which takes neither. Remove them."
        )
    if not task.game and config.indicators:
        raise InputError(f"indicators: only Atari games have them. For {task.id}, hide them with a wrapper.")
    record = config.record
    if record.planted_operator == "misaimed" and (len(record.planted_offset or ()),) != encoder.space.shape:
        raise InputError(
            f"record.planted_offset: give a number for each entry of an observation {encoder.space.shape}."
        )
    limits.require_within(
        "frames to record", record.episodes * (record.frames or 1), limits.FRAMES, "Lower record.episodes."
    )
    if strays := set(config.learner_kwargs) - set(config.learners):
        raise InputError(f"learner_kwargs: {sorted(strays)} is not one of the learners, {config.learners}.")


def _check_learner(config: Config, learner: str, *, images: bool) -> None:
    retrains = config.masks * len(config.levels) * len(config.seeds)
    limits.require_within("masks x levels x seeds", retrains, limits.RETRAINS, "Lower masks.")
    counts = {"episodes": config.episodes, "controls": config.controls}
    for key, count in (
        counts | {"curation.budget": config.curation.budget, "curves.repeats": config.curves.repeats}
    ).items():
        limits.require_within(f"for {key}", count, limits.REPEATS, f"Lower {key}.")
    if learner in ("gail", "imitation_bc") and not importlib.util.find_spec("imitation"):
        raise InputError(f"learners: {learner} needs the imitation library. Run: {INSTALL_IMITATION}")
    if learner in ("bc", "imitation_bc") and getattr(config, learner).early_stop and (learner != "bc" or not images):
        raise InputError(f"{learner}.early_stop: only bc on images stops early. Remove it.")
    if learner == "imitation_bc" and config.imitation_bc.network != "nature":
        raise InputError("imitation_bc.network: imitation has only the Nature CNN. Remove it.")
    if learner == "gail" and images and config.gail.encoder == "expert" and (config.demos or config.expert.policy):
        raise InputError("gail.encoder: `expert` needs an expert trained by r2rise. Use `random`.")


def _with_downloaded_expert(config: Config) -> Config:
    if not (config.expert.policy or "").startswith("hf://"):
        return config
    from r2rise.experts.hub import download

    expert = config.expert.model_copy(update={"policy": str(download(str(config.expert.policy)))})
    return config.model_copy(update={"expert": expert})


def _file_digests(config: Config) -> dict[str, str]:
    digests, policy = {}, config.expert.policy
    if config.demos is not None:
        if not (config.demos and Path(config.demos).exists()):
            raise InputError(
                f"demos: {config.demos!r} does not exist. A relative path starts at the study file's folder."
            )
        if Path(config.demos).resolve().is_relative_to((RESULTS / config.name).resolve()):
            raise InputError(
                f"demos: {config.demos} is among this study's own results, which the run would replace. "
                "Give the new study another name, as in name=curated."
            )
        digests[config.demos] = content_digest(Path(config.demos))
    if policy and not IMPORT_PATH.fullmatch(policy):
        if not Path(policy).is_file():
            raise InputError(
                f"expert.policy: {policy} is not a file. Give an SB3 zip, hf://owner/repo or my_module:act."
            )
        digests[policy] = "".join(map(content_digest, filter(None, [Path(policy), statistics_beside(Path(policy))])))
    return digests


def _code_digests(config: Config, task: Task) -> dict[str, str]:
    named = {
        "env": [task.id],
        "wrappers": [path for path, _ in config.wrappers],
        "metric": [config.metric],
        "learners": [name for name in config.learners if name not in BUILT_IN_LEARNERS],
        "record.planted_operator": [config.record.planted_operator],
        "expert.policy": list(filter(IMPORT_PATH.fullmatch, [config.expert.policy or ""])),
    }
    digests: dict[str, str] = {}
    for key, paths in named.items():
        try:
            digests |= {path: usercode.digest(path) for path in paths if ":" in path}
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
    # The module that registers an environment may name its class only in a string.
    if ":" in task.id and isinstance(task.spec.entry_point, str):
        digests[task.id] += usercode.digest(task.spec.entry_point)
    return digests
