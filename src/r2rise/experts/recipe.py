"""PPO's settings, and the weights that ship with the package."""

import json
from pathlib import Path
from typing import Any

WEIGHTS = Path(__file__).with_name("weights")

ATARI = {
    "steps": 1_400_000,
    "envs": 8,
    "n_steps": 128,
    "batch_size": 256,
    "n_epochs": 4,
    "learning_rate": 2.5e-4,
    "gamma": 0.99,
    "gae_lambda": 0.95,
    "clip_range": 0.1,
    "ent_coef": 0.01,
}
OTHER = ATARI | {
    "steps": 1_000_000,
    "envs": 16,
    "n_steps": 256,
    "n_epochs": 10,
    "learning_rate": 5e-4,
    "gamma": 0.995,
    "clip_range": 0.2,
    "ent_coef": 0.005,
}


def shipped_weights(recipe: dict[str, Any]) -> Path | None:
    """Weights that were trained from exactly this recipe."""
    wanted = json.loads(json.dumps(recipe))
    matches = (file for file in WEIGHTS.glob("*.json") if json.loads(file.read_text())["recipe"] == wanted)
    return next((file.with_suffix(".npz") for file in matches), None)


def digest_of(weights: Path | None) -> str | None:
    return json.loads(weights.with_suffix(".json").read_text())["digest"] if weights else None
