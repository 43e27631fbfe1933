"""The files that a study names: fetching those that are elsewhere, and a fingerprint of each."""

from pathlib import Path
from typing import Any

from r2rise import usercode
from r2rise.config import Config
from r2rise.config.fields import IMPORT_PATH
from r2rise.data import formats, groups
from r2rise.errors import InputError
from r2rise.experts.saved_statistics import statistics_beside
from r2rise.files import content_digest

DATASETS = ("demos", "rollouts")


def paths_in(setting: str | list[str] | None) -> list[Path]:
    return [Path(path) for path in ([setting] if isinstance(setting, str) else setting or [])]


def fetched(config: Config) -> Config:
    """The config with a local path in place of each Hub id, and of each function that gives a dataset."""
    changes: dict[str, Any] = {}
    for key in DATASETS:
        if given := getattr(config, key):
            changes[key] = _fetch(key, given) if isinstance(given, str) else [_fetch(key, each) for each in given]
    if (policy := config.expert.policy or "").startswith("hf://"):
        from r2rise.experts.hub import download

        changes["expert"] = config.expert.model_copy(update={"policy": str(download(policy))})
    return config.model_copy(update=changes)


def _fetch(key: str, name: str) -> str:
    if IMPORT_PATH.fullmatch(name):
        return str(Path(usercode.load(name)()).absolute())
    if not Path(name).is_absolute():
        from r2rise.data.formats.lerobot import hub

        if hub.is_id(name):
            return str(hub.download(name))
    return name


def fingerprint(dataset: str | list[str] | None, cache: Path) -> str:
    return formats.fingerprint(dataset, remembered_in=cache / "fingerprints")


def fingerprints(config: Config, cache: Path) -> dict[str, str]:
    """By the setting."""
    results = cache.parent / config.name
    for key in (*DATASETS, "watch"):
        for path in paths_in(getattr(config, key)):
            if not path.exists():
                raise InputError(
                    f"{key}: {str(path)!r} does not exist. A relative path starts at the study file's folder."
                )
            if path.resolve().is_relative_to(results.resolve()):
                raise InputError(
                    f"{key}: {path} is among this study's own results, which the run would replace. "
                    "Give the new study another name, as in name=curated."
                )
    if any(results.resolve().is_relative_to(path.resolve()) for path in paths_in(config.watch)):
        raise InputError("watch: a folder that holds the results changes with every run. Name the files in it.")
    found = {key: fingerprint(given, cache) for key in DATASETS if (given := getattr(config, key))}
    found |= {key: groups.fingerprint(given) for key in ("groups", "outcomes") if (given := getattr(config, key))}
    if (policy := config.expert.policy) and not IMPORT_PATH.fullmatch(policy):
        if not Path(policy).is_file():
            raise InputError(
                f"expert.policy: {policy} is not a file. Give an SB3 zip, hf://owner/repo or my_module:act."
            )
        files = filter(None, [Path(policy), statistics_beside(Path(policy))])
        found["expert.policy"] = "".join(map(content_digest, files))
    return found
