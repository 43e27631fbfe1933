"""One run of a user's commands: its folder, its subset, its logs, and not doing a finished step again."""

import contextlib
import dataclasses
import fcntl
import itertools
import json
import logging
import os
import re
import shlex
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from r2rise.config.command import PLACEHOLDER, Command, placeholders
from r2rise.data.dataset import Dataset
from r2rise.errors import InputError
from r2rise.files import remove, value_digest, write_text

ATTEMPTS = 2
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class _StepFailedError(Exception):
    pass


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as file:
        with contextlib.suppress(OSError):  # not every file system has locks
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


@dataclasses.dataclass
class Run:
    folder: Path
    command: Command
    # A digest of the evaluation's code. The training's is in the folder's name.
    evaluation_code: str
    demos: Any
    dataset: Dataset
    # A flag for each frame.
    keep: np.ndarray
    seed: int

    def train(self) -> None:
        """With no training command, only write what a person needs in order to train."""
        with locked(self.folder):
            if self.command.train:
                self._step("train", self.command.train, {})
            else:
                self._write_subset()
                write_text(self.folder / "seed.txt", f"{self.seed}\n")

    def evaluate(self, episodes: int, episode_seed: int) -> np.ndarray:
        name, arguments = (
            ("evaluate", self.command.evaluate) if self.command.evaluate else ("train", self.command.train)
        )
        with locked(self.folder):
            self._step(name, arguments or [], {"episodes": episodes, "episode_seed": episode_seed})
            return self._scores(episodes)

    def _step(self, name: str, arguments: list[str], evaluation: dict[str, int]) -> None:
        marker, key = self.folder / f".{name}.done", value_digest([evaluation, evaluation and self.evaluation_code])
        if marker.exists() and marker.read_text() == key and self._is_intact(evaluation):
            return
        remove(marker)
        values: dict[str, Any] = {"python": sys.executable, "seed": self.seed, "demos": self.demos, **evaluation}
        values |= {"out": self.folder / "out", "scores": self.folder / "scores.txt"}
        values["episode_list"] = json.dumps(self._episodes(), separators=(",", ":"))
        if "data" in placeholders(arguments):
            values["data"] = self._write_subset()
        filled = [PLACEHOLDER.sub(lambda found: str(values[found[1]]), argument) for argument in arguments]
        for attempt in range(1, ATTEMPTS + 1):
            log = self._make_way_for(name)
            try:
                self._call(filled, log)
                if evaluation:
                    self._scores(evaluation["episodes"])
                break
            except _StepFailedError as error:
                logging.warning("command.%s %s; its log is %s", name, error, log)
                if attempt == ATTEMPTS:
                    raise InputError(
                        f"command.{name} {error}, in {ATTEMPTS} attempts. Its log is {log}, which ends: {_tail(log)}"
                    ) from None
        write_text(marker, key)
        # A subset can be as large as the dataset, and can be written again.
        if "data" in values:
            remove(values["data"])

    def _is_intact(self, evaluation: dict[str, int]) -> bool:
        if not evaluation:
            return (self.folder / "out").is_dir()
        with contextlib.suppress(_StepFailedError):
            return len(self._scores(evaluation["episodes"])) > 0
        return False

    def _make_way_for(self, name: str) -> Path:
        """Set aside whatever an earlier attempt at this step left, and give the path of the new log."""
        log = self.folder / f"{name}.log"
        stale = [log, self.folder / "scores.txt"]
        if name == "train":
            stale.append(self.folder / "out")
            remove(self.folder / ".evaluate.done")
        if left := [path for path in stale if path.exists()]:
            aside = next(path for n in itertools.count(1) if not (path := self.folder / f"attempt-{n}").exists())
            aside.mkdir()
            for path in left:
                path.rename(aside / path.name)
        (self.folder / "out").mkdir(exist_ok=True)
        return log

    def _call(self, arguments: list[str], log: Path) -> None:
        threads = dict.fromkeys(THREAD_VARIABLES, str(self.command.threads))
        options: dict[str, Any] = {"cwd": self.command.folder, "env": os.environ | threads | self.command.environment}
        with log.open("w", encoding="utf-8") as stream:
            print(shlex.join(arguments), file=stream, flush=True)
            try:
                code = subprocess.call(arguments, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream, **options)
            except OSError as error:
                raise _StepFailedError(f"could not start ({error})") from error
        if code:
            raise _StepFailedError(f"was killed by signal {-code}" if code < 0 else f"exited with status {code}")

    def _scores(self, episodes: int) -> np.ndarray:
        """Numbers or flags, on lines or as a JSON list."""
        try:
            text = (self.folder / "scores.txt").read_text(encoding="utf-8-sig").lower()
            words = re.findall(r"[^\s,\[\]]+", text)
            scores = np.array([float({"true": "1", "false": "0"}.get(word, word)) for word in words])
        except FileNotFoundError:
            raise _StepFailedError("wrote no file at {scores}") from None
        except ValueError as error:
            raise _StepFailedError(f"wrote something other than numbers to {{scores}} ({error})") from None
        if len(scores) != episodes:
            raise _StepFailedError(
                f"wrote {len(scores)} scores for {episodes} episodes (pass it {{episodes}}, or set command.episodes)"
            )
        return scores

    def _episodes(self) -> list[int]:
        starts = self.dataset.episode_ends - self.dataset.episode_lengths
        return np.flatnonzero(np.logical_and.reduceat(self.keep, starts)).tolist()

    def _write_subset(self) -> Path:
        from r2rise.data.export import source_suffix, write_export

        path = self.folder / f"data{source_suffix(self.dataset.source)}"
        if not path.exists():
            write_export("source", path, self.dataset, self.keep)
        return path


def _tail(log: Path) -> str:
    with log.open(encoding="utf-8", errors="replace") as stream:
        lines = deque(filter(str.strip, itertools.islice(stream, 1, None)), 1)
    return lines[0].strip()[-300:] if lines else "(nothing)"
