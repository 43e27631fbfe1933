"""The tables in which a person enters scores. One that they have touched is read, and never written again."""

import itertools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from r2rise.data.sheets import Sheet
from r2rise.errors import InputError
from r2rise.files import value_digest, write_text
from r2rise.learners.command_run import locked

COLUMNS = ("run", "episode", "seed", "score")


class AwaitingScoresError(InputError):
    """The study can go on once a person has filled in a table. The other runs of a batch should be prepared first."""


class Row(NamedTuple):
    run: str
    episode: int
    # As text, which is only ever written back.
    seed: str
    score: float | None


def scores_by_hand(folder: Path, run: str, seeds: range) -> np.ndarray:
    """The run's scores. Until they are all there, see that a table asks for them, and raise AwaitingScoresError."""
    with locked(folder):
        rows = _all_rows(folder)
        wanted = [Row(run, episode, str(seed), None) for episode, seed in enumerate(seeds, 1)]
        if new := [row for row in wanted if row[:2] not in rows]:
            _add(folder, new)
            rows = _all_rows(folder)
    entries = [rows[row[:2]] for row in wanted]
    if table := next((table for table, score in entries if score is None), None):
        raise AwaitingScoresError(
            f"scores are awaited in {table}. Each `run` there is a folder beside it: train on its data if no command "
            "has, and evaluate the policy. Fill in every `score`, save the table as CSV under the same name, and run "
            "the same command again."
        )
    return np.array([score for _, score in entries])


def entered_digest(folder: Path) -> str:
    """Of the scores entered so far, so that correcting one changes the results."""
    return value_digest(sorted((key, score) for key, (_, score) in _all_rows(folder).items() if score is not None))


def read_table(path: Path) -> list[Row]:
    """Rows that name no run, such as totals, are left out."""
    try:
        sheet = Sheet(path)
        named = {name.lower(): name for name in sheet.names}
        if missing := [name for name in ("run", "episode", "score") if name not in named]:
            raise InputError(f"it has no column called {missing[0]}. Put the header back.")
        seeds = sheet.texts(named["seed"]) if "seed" in named else [""] * len(sheet)
        columns = (sheet.texts(named["run"]), sheet.numbers(named["episode"]), seeds, sheet.numbers(named["score"]))
        rows = []
        for row, (run, episode, seed, score) in enumerate(zip(*columns, strict=True)):
            if not run.lower().startswith("run-"):
                continue
            if np.ndim(score) or np.isinf(score) or episode % 1:
                raise InputError(f"line {sheet.line(row)} needs its episode's number, and one finite score. Repair it.")
            rows.append(Row(run.lower(), int(episode), seed, None if np.isnan(score) else float(score)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return rows


def _tables(folder: Path) -> list[Path]:
    numbered = {int(m[1] or 1): p for p in folder.glob("*.csv") if (m := re.fullmatch(r"scores(?:-(\d+))?", p.stem))}
    return [numbered[number] for number in sorted(numbered)]


def _all_rows(folder: Path) -> dict[tuple[str, int], tuple[Path, float | None]]:
    """For each run and episode, its table and its score."""
    found: dict[tuple[str, int], tuple[Path, float | None]] = {}
    for table in _tables(folder):
        for run, episode, _, score in read_table(table):
            other, earlier = found.get((run, episode), (table, None))
            if earlier is None:
                found[run, episode] = table, score
            elif score not in (None, earlier):
                places = " and ".join(dict.fromkeys(map(str, (other, table))))
                raise InputError(
                    f"{places}: episode {episode} of {run} has two scores, {earlier} and {score}. Keep one."
                )
    return found


def _add(folder: Path, new: list[Row]) -> None:
    for table in _tables(folder)[-1:]:
        if table.read_bytes() == _blank_table(rows := read_table(table)).encode():
            return write_text(table, _blank_table(rows + new))
    names = itertools.chain(["scores.csv"], (f"scores-{number}.csv" for number in itertools.count(2)))
    return write_text(next(folder / name for name in names if not (folder / name).exists()), _blank_table(new))


def _blank_table(rows: list[Row]) -> str:
    """The runs take turns, so that a robot or a person who drifts over the day favours none of them."""
    ordered = sorted(rows, key=lambda row: (row.episode, row.seed, row.run))
    return "".join(f"{line}\n" for line in [",".join(COLUMNS), *(f"{r.run},{r.episode},{r.seed}," for r in ordered)])
