"""A user's training command as the learner. docs/slow-training.md describes it."""

import contextlib
import dataclasses
import modulefinder
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from r2rise.config import Config
from r2rise.config.command import placeholders
from r2rise.data.dataset import Dataset
from r2rise.errors import InputError
from r2rise.files import content_digest, value_digest
from r2rise.learners.command_run import Run
from r2rise.learners.policies import Policies
from r2rise.learners.problem import Lesson, Problem
from r2rise.learners.recipes import Recipe

# The files among a command's arguments that count as its code.
CODE_SUFFIXES = (".py", ".sh", ".yaml", ".yml", ".json", ".toml", ".gin")


class CommandRecipe(Recipe):
    config: Config
    has_agreement = False
    # Unless retrain_seconds says otherwise.
    seconds = 3600.0

    def prepare(self) -> None:
        self.command = self.config.command
        self._require_a_plan_that_can_run()
        self.settings = self.command.model_dump(exclude={"folder", "resources"})
        # What the commands write is the user's, so it lies beside the study's results and not in the cache.
        self.runs_folder = Path("results", f"{self.config.name}.runs")

    @property
    def user_files(self) -> list[Path]:
        """The scripts and settings that the commands name."""
        return self.code_of(self.command.train or []) + self.code_of(self.command.evaluate or [])

    def learner(self, problem: Problem) -> "CommandLearner":
        return CommandLearner(self, problem.dataset)

    def code_of(self, arguments: list[str]) -> list[Path]:
        return sorted(set(_named_code(arguments, Path(self.command.folder).absolute())))

    def digest_of(self, arguments: list[str]) -> str:
        files = [*self.code_of(arguments), *map(Path, self.config.watch)]
        return value_digest([arguments, self.command.environment, sorted(map(content_digest, files))])

    def _require_a_plan_that_can_run(self) -> None:
        config, command = self.config, self.command
        if not command.train and command.scorer != "hand":
            raise InputError("command.train: is missing. Give the training command, as docs/slow-training.md shows.")
        if command.scorer == "hand" and not (config.stand_in or config.max_retrains):
            raise InputError("max_retrains: is missing. Say how many policies you can score by hand, or set stand_in.")
        used = placeholders([*(command.train or []), *(command.evaluate or [])])
        if "episode_list" in used and config.snippet != "episode" and not config.groups:
            raise InputError(
                "command: {episode_list} holds only whole episodes. Set `snippet: episode`, or use {data}."
            )
        if used & {"demos", "episode_list"} and not isinstance(config.demos, str):
            raise InputError("command: {demos} and {episode_list} need `demos` to be one path. Use {data}.")
        if not Path(command.folder).is_dir():
            raise InputError(f"command.folder: {command.folder} is not a folder.")
        for key in ("train", "evaluate") if command.scorer == "command" else ("train",):
            program = (getattr(command, key) or ["{python}"])[0]
            place = Path(command.folder).absolute() / program if os.sep in program else program
            if not placeholders([program]) and not shutil.which(place, path=command.environment.get("PATH")):
                raise InputError(f"command.{key}: {place} is not a program that can be run. Check its name and PATH.")


@dataclasses.dataclass
class CommandPolicies(Policies):
    """They lie in the runs' folders, where only the user's own evaluation can play them."""

    runs: list[Run]

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, members: slice) -> Self:
        return dataclasses.replace(self, runs=self.runs[members])

    def agreement(self, dataset: Dataset) -> np.ndarray:
        return np.zeros((len(self), 0), np.float32)


class CommandLearner:
    has_agreement = False

    def __init__(self, recipe: CommandRecipe, dataset: Dataset) -> None:
        from r2rise.data.formats import fingerprint

        self.recipe, self.dataset = recipe, dataset
        # The command may read parts of the source that no built-in learner does.
        data = dataset.digest if dataset.source is None else fingerprint(dataset.source)
        self.identity = [data, recipe.digest_of(recipe.command.train or [])]

    def fit(self, lessons: Sequence[Lesson]) -> CommandPolicies:
        """A command that also evaluates must wait for its episodes' seeds, so the scorer runs it."""
        runs = [self._run(lesson) for lesson in lessons]
        for run in runs if self.recipe.command.evaluate else ():
            run.train()
        return CommandPolicies(runs)

    def _run(self, lesson: Lesson) -> Run:
        keep = np.zeros(len(self.dataset), bool)
        keep[lesson.frames] = True
        edges = np.flatnonzero(np.diff(keep, prepend=False)).tolist()
        # The name says nothing of the subset, so whoever scores by hand is blind to it.
        name = f"run-{value_digest([self.identity, edges, lesson.init_seed])[:10]}"
        command = self.recipe.command
        return Run(
            folder=self.recipe.runs_folder.absolute() / name,
            command=command,
            evaluation_code=self.recipe.digest_of(command.evaluate or []),
            demos=self.recipe.config.demos,
            dataset=self.dataset,
            keep=keep,
            seed=lesson.init_seed,
        )


def _named_code(arguments: list[str], folder: Path) -> Iterator[Path]:
    """Files that the arguments name, and the modules beside a Python script that it imports. None is run."""
    for before, argument in zip([None, *arguments], arguments, strict=False):
        path = folder / argument.rpartition("=")[2]
        own_program = before is None and argument.startswith(f".{os.sep}")
        named = (own_program or path.suffix in CODE_SUFFIXES) and os.path.isfile(path)  # noqa: PTH113
        finder = modulefinder.ModuleFinder([str(path.parent if named else folder)])
        # The command's own interpreter is the judge of whether its code is sound.
        with contextlib.suppress(ImportError, SyntaxError, AttributeError):
            if before == "-m":
                finder.import_hook(argument, None, ["__main__"])
            elif named and path.suffix == ".py":
                finder.run_script(str(path))
        yield from [path] * named
        yield from (Path(file) for module in finder.modules.values() if (file := vars(module)["__file__"]))
