"""Rough costs on one core, for sizing jobs, asking SLURM for resources, and a first guess at the time left."""

from itertools import pairwise
from pathlib import Path
from typing import Any

from r2rise.files import files_in
from r2rise.pipeline.study import EnvStudy

STARTUP_SECONDS = 0.3


def episode_seconds(env: EnvStudy) -> float:
    return 0.1 + min(env.step_limit, 1200) * 6e-4 if env.images else min(env.step_limit, 1000) * 2.5e-5


def expert_seconds(env: EnvStudy, steps: int) -> float:
    return steps * (1.8e-3 if env.images else 1.3e-4)


def training_seconds(env: EnvStudy, learner: str, settings: dict[str, Any]) -> float:
    if learner == "gail":
        return settings["steps"] * (8e-4 if env.images else 6e-5)
    if learner not in ("bc", "imitation_bc"):
        return 30.0 if env.images else 1.0
    samples = settings["steps"] * settings["batch_size"]
    if env.images:
        return samples * (3.2e-4 if settings["network"] == "nature" else 1e-4) * (1 if learner == "bc" else 3)
    weights = sum(a * b for a, b in pairwise([16, *settings["hidden"], 4]))
    return samples * weights * 1.1e-10 + (0 if learner == "bc" else settings["steps"] * 1.2e-3)


def megabytes(data: list[Path], copies: float) -> float:
    """The libraries, and the files that a job holds in memory. Files not made yet count once they exist."""
    return 2000 + copies * sum(file.stat().st_size for path in data for file in files_in(path) if file.exists()) / 1e6
