"""How logged rollouts went: from their rewards, from a column of the dataset, or from a CSV file."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from r2rise.config.environment import split_metric
from r2rise.data.dataset import Dataset
from r2rise.data.formats.arrays.names import Role, plain, role_of
from r2rise.data.recording import reading
from r2rise.data.sheets import Sheet
from r2rise.errors import InputError

# Fewer could not be cross-validated.
FEWEST_ROLLOUTS = 10
GOOD_WORDS = ("true", "yes", "y", "success", "succeeded", "successful", "pass", "passed")
BAD_WORDS = ("false", "no", "n", "failure", "failed", "fail")
WORDS = dict.fromkeys(GOOD_WORDS, 1.0) | dict.fromkeys(BAD_WORDS, 0.0)
SUMMARISE: dict[str, Callable[[np.ndarray], float]] = {"max": np.max, "mean": np.mean, "last": lambda each: each[-1]}
HOW = "Set outcomes to a column of the dataset, or to a CSV file with the columns episode and outcome."


def logged_rewards(rollouts: Dataset, outcomes: str | None = None, metric: str = "return") -> np.ndarray:
    """A reward for each frame. An outcome of a whole rollout is paid at its last frame."""
    ends = rollouts.episode_ends
    if len(ends) < FEWEST_ROLLOUTS:
        raise InputError(f"rollouts: there are {len(ends)}. Log at least {FEWEST_ROLLOUTS}; about 100 work well.")
    column = outcomes or _default_column(rollouts, metric)
    if column is None or (plain(column) in ("reward", "rewards", "next_reward") and rollouts.rewards is not None):
        rewards = _from_rewards(rollouts, metric)
    else:
        rewards = np.zeros(len(rollouts))
        with reading("outcomes"):
            rewards[ends - 1] = _from_column(rollouts, column)
    totals = np.add.reduceat(rewards, ends - rollouts.episode_lengths)
    if np.ptp(totals) <= 1e-9 * np.abs(totals).max():
        raise InputError(
            f"rollouts: all have the outcome {totals[0]:g}, so none is better than another. Log some that go well and "
            "some that do not, or set outcomes to the column or CSV file that tells them apart."
        )
    return rewards


def _default_column(rollouts: Dataset, metric: str) -> str | None:
    """None stands for the rewards."""
    source, summary = split_metric(metric)
    if source not in ("return", "reward"):
        if summary or not source.startswith("info."):
            raise InputError(f"metric: {metric} needs an environment. With rollouts, remove it. {HOW}")
        return source.removeprefix("info.")
    if rollouts.rewards is not None and (summary or rollouts.rewards.any()):
        return None
    flags = [name for name in rollouts.labels if role_of(name) is Role.SUCCESS]
    if len(flags) == 1 and not summary:
        return flags[0]
    if rollouts.rewards is None:
        raise InputError(f"rollouts: they have no rewards. {HOW} {_columns(rollouts)}")
    return None


def _from_rewards(rollouts: Dataset, metric: str) -> np.ndarray:
    rewards, ends, summary = np.asarray(rollouts.rewards, float), rollouts.episode_ends, split_metric(metric)[1]
    if summary is None:
        return rewards
    paid = np.zeros(len(rewards))
    paid[ends - 1] = [SUMMARISE[summary](episode) for episode in np.split(rewards, ends[:-1])]
    return paid


def _from_column(rollouts: Dataset, name: str) -> np.ndarray:
    if name in rollouts.labels:
        values = _as_numbers(rollouts.labels[name])
    elif Path(name).is_file():
        with reading(name):
            values = _from_csv(Path(name), len(rollouts.episode_ends))
    else:
        raise InputError(f"{name!r} is neither a file nor a column with one value a rollout. {_columns(rollouts)}")
    if len(unknown := np.flatnonzero(~np.isfinite(values))):
        raise InputError(f"{name} has no outcome for episode {unknown[0]}. Give each a number, or success or failure.")
    return values


def _from_csv(path: Path, episodes: int) -> np.ndarray:
    sheet = Sheet(path)
    numbers = [name for name in sheet.names if role_of(name) is Role.EPISODE or plain(name) == "rollout"]
    others = [name for name in sheet.names if name and name not in numbers]
    others = [name for name in others if plain(name) in ("outcome", "success", "score", "return")] or others
    if len(numbers) != 1 or len(others) != 1:
        raise InputError(f"its columns are {', '.join(sheet.names)}. It needs `episode` and `outcome`.")
    texts = sheet.texts(others[0])
    given = _as_numbers(texts) if any(text.lower() in WORDS for text in texts) else sheet.numbers(others[0])
    values: dict[int, float] = {}
    for row, (number, value) in enumerate(zip(sheet.numbers(numbers[0]).tolist(), given.tolist(), strict=True)):
        if number not in range(episodes):
            raise InputError(f"line {sheet.line(row)}: there is no episode {number}. They are 0 to {episodes - 1}.")
        if values.setdefault(int(number), value) != value and not np.isnan(value):
            raise InputError(f"line {sheet.line(row)}: episode {number} already has another outcome. Give it one.")
    return np.array([values.get(number, np.nan) for number in range(episodes)], float)


def _as_numbers(texts: Sequence[str] | np.ndarray) -> np.ndarray:
    """NaN for a text that is neither a number nor a word for success or failure."""

    def number(text: str) -> float:
        try:
            return float(text)
        except ValueError:
            return WORDS.get(text.strip().lower(), np.nan)

    return np.array([number(text) for text in texts])


def _columns(rollouts: Dataset) -> str:
    return (
        f"The rollouts' columns are {', '.join(rollouts.labels)}."
        if rollouts.labels
        else "The rollouts have no columns of that kind."
    )
