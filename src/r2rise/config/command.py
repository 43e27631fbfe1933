"""Settings of a learner that is the user's own command."""

import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from r2rise.config.fields import Count, Section

# ${NAME} belongs to a shell that the user calls.
PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_]\w*)\}")
SUBSETS = {"data", "episode_list"}
FOR_TRAINING = SUBSETS | {"demos", "out", "python", "seed"}
FOR_EVALUATION = {"episodes", "episode_seed", "scores"}
SHELL_SYNTAX = re.compile(r"&&|\|\|?|;|&|\d?>>?(&\d)?|<")


def placeholders(arguments: list[str]) -> set[str]:
    return {name for argument in arguments for name in PLACEHOLDER.findall(argument)}


def _split(value: Any) -> Any:
    if isinstance(value, str):
        return shlex.split(re.sub(r"\\\s*\n", " ", value))
    # In a list, YAML reads an unquoted {data} as a mapping.
    return (
        [f"{{{', '.join(map(str, a))}}}" if isinstance(a, dict) else a for a in value]
        if isinstance(value, list)
        else value
    )


def _runnable(arguments: list[str]) -> list[str]:
    if not arguments:
        raise ValueError("give a program and its arguments")
    if unknown := placeholders(arguments) - FOR_TRAINING - FOR_EVALUATION:
        known = " ".join(f"{{{name}}}" for name in sorted(FOR_TRAINING | FOR_EVALUATION))
        raise ValueError(f"{{{min(unknown)}}} is unknown. Use {known}")
    if syntax := next(filter(SHELL_SYNTAX.fullmatch, arguments), None):
        raise ValueError(f"no shell runs the command, so {syntax} has no meaning in it. Put such steps in a script")
    if re.match(r"\w+=", arguments[0]):
        raise ValueError(f"set {arguments[0].partition('=')[0]} under command.environment")
    return arguments


Arguments = Annotated[list[str], BeforeValidator(_split), AfterValidator(_runnable)]


class Command(Section):
    train: Arguments | None = None
    # ["hand"] when a person fills in the scores.
    evaluate: Arguments | None = None
    episodes: Annotated[Count, Field(le=10_000)] | None = None
    # Where the commands run.
    folder: str = "."
    environment: dict[str, str] = {}
    # `threads`, and Snakemake's resources, such as gpu, mem_mb, runtime and slurm_partition.
    resources: dict[str, int | str] = {}

    @property
    def scorer(self) -> Literal["command", "hand"]:
        return "hand" if self.evaluate == ["hand"] else "command"

    @property
    def threads(self) -> int:
        return int(self.resources.get("threads", 1))

    @model_validator(mode="after")
    def _gets_a_subset_and_gives_scores(self) -> Self:
        training = placeholders(self.train or [])
        if self.train and not training & SUBSETS:
            raise ValueError("train must be told which demonstrations to use: pass it {data} or {episode_list}")
        if self.train and "seed" not in training:
            raise ValueError("pass {seed} to train, or repeats of a run could not show how much its score varies")
        if self.evaluate and (early := training & FOR_EVALUATION):
            raise ValueError(f"move {{{min(early)}}} from train to evaluate")
        last = self.evaluate or self.train
        if last and self.scorer == "command" and "scores" not in placeholders(last):
            raise ValueError("pass {scores}, the file for the episodes' scores, to the command that evaluates")
        if not re.fullmatch(r"[1-9]\d*", str(self.resources.get("threads", 1))):
            raise ValueError("resources.threads must be a whole number from 1")
        return self


class CommandSettings(Section):
    command: Command = Command()
