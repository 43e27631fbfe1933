"""The `groups` setting: a label for each episode, such as its operator, day or source."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from r2rise.data.formats.arrays.names import Role, plain, role_of
from r2rise.data.formats.arrays.tree import MASKS
from r2rise.data.formats.several import FILE_LABEL
from r2rise.data.recording import reading
from r2rise.data.sheets import Sheet
from r2rise.errors import InputError
from r2rise.files import content_digest, value_digest

Labels = Mapping[str, np.ndarray]
# The group of the episodes that none of the listed masks holds.
OTHERS = "(others)"


def fingerprint(setting: str | Sequence[str] | None) -> str:
    """Changes whenever the same dataset would be grouped differently."""
    return (
        content_digest(Path(setting)) if isinstance(setting, str) and Path(setting).is_file() else value_digest(setting)
    )


def episode_groups(setting: str | Sequence[str], labels: Labels, episodes: int) -> np.ndarray:
    with reading("groups"):
        if not isinstance(setting, str):
            groups = _from_list(setting, labels, episodes)
        elif setting in labels:
            groups = labels[setting]
        elif Path(setting).is_file():
            with reading(setting):
                groups = labels_from_csv(Path(setting), episodes)
        elif setting in (MASKS, "masks") and _masks(labels):
            groups = _from_masks([key for key in _masks(labels) if not _is_split(key)] or _masks(labels), labels)
        else:
            known = f"Its episodes have the labels {', '.join(labels)}." if labels else "Its episodes have no labels."
            raise InputError(
                f"{setting!r} is neither a file nor a column that is constant within each episode. {known}"
            )
        if len(unlabelled := np.flatnonzero(groups == "")):
            raise InputError(f"episode {unlabelled[0]} has no label. Give every episode one.")
        if len(set(groups)) < 2:
            raise InputError(f"every episode is in the group {str(groups[0])!r}, so there is nothing to compare.")
    return groups


def labels_from_csv(path: Path, episodes: int) -> np.ndarray:
    """From a table of episode numbers and one other column, or one called `group`."""
    sheet = Sheet(path)
    numbers = [name for name in sheet.names if role_of(name) is Role.EPISODE]
    others = [name for name in sheet.names if name and name not in numbers]
    others = [name for name in others if plain(name) == "group"] or others
    if len(numbers) != 1 or len(others) != 1:
        raise InputError(f"its columns are {', '.join(sheet.names)}. It needs `episode` and `group`.")
    groups = np.full(episodes, "", object)
    for row, (number, label) in enumerate(zip(sheet.numbers(numbers[0]).tolist(), sheet.texts(others[0]), strict=True)):
        if number not in range(episodes):
            raise InputError(
                f"line {sheet.line(row)}: there is no episode {number}. They run from 0 to {episodes - 1}."
            )
        if groups[int(number)] not in ("", label):
            raise InputError(f"line {sheet.line(row)}: episode {number} already has another label. Give it one.")
        groups[int(number)] = label
    return groups.astype(str)


def _from_list(names: Sequence[str], labels: Labels, episodes: int) -> np.ndarray:
    if len(set(names) & set(_masks(labels))) == len(names):
        return _from_masks(names, labels)
    files = list(dict.fromkeys(labels.get(FILE_LABEL, ())))
    if len(names) == len(files):
        return np.array([names[files.index(file)] for file in labels[FILE_LABEL]])
    if len(names) == episodes:
        return np.array(names)
    raise InputError(
        f"it lists {len(names)} labels. Give one for each of the {f'{len(files)} files or the ' if files else ''}"
        f"{episodes} episodes{f', or some of the masks {_masks(labels)}' if _masks(labels) else ''}."
    )


def _masks(labels: Labels) -> list[str]:
    return [name.removeprefix(f"{MASKS}/") for name in labels if name.startswith(f"{MASKS}/")]


def _is_split(key: str) -> bool:
    return bool({"train", "valid", "test", "percent"} & set(plain(key).split("_")))


def _from_masks(keys: Sequence[str], labels: Labels) -> np.ndarray:
    member = np.array([labels[f"{MASKS}/{key}"] == "1" for key in keys])
    if len(shared := np.flatnonzero(member.sum(axis=0) > 1)):
        both = " and ".join(np.array(keys)[member[:, shared[0]]])
        raise InputError(f"episode {shared[0]} is in the masks {both}. List masks that do not overlap, from {keys}.")
    return np.where(member.any(axis=0), np.array(keys)[member.argmax(axis=0)], OTHERS)
