"""Limits of size, each above ten times the paper's study."""

import math
from typing import Any

from r2rise.errors import InputError

FRAMES = 5_000_000
OBSERVATION_BYTES = 32 * 2**30
ROW_BYTES = 2**30
SHEET_BYTES = 2**30
SNIPPETS = 100_000
RETRAINS = 100_000
REPEATS = 10_000
# Evaluation episodes end here in an environment that has no time limit of its own.
EPISODE_STEPS = 10_000


def require_within(what: str, amount: int, limit: int, fix: str) -> None:
    if amount > limit:
        raise InputError(f"{amount:,} {what} is past the limit of {limit:,}. {fix}")


def require_array_fits(shape: tuple[int, ...], dtype: Any) -> None:
    """Refuse an array by its declared size, before any of it is read."""
    require_within("frames", shape[0] if shape else 0, FRAMES, "Use fewer episodes.")
    require_within("bytes in one row", math.prod(shape[1:]) * dtype.itemsize, ROW_BYTES, "Use smaller observations.")
    # Cameras are read a block at a time, and count only once they are brought to the learner's size.
    if len(shape) <= 3 and not (len(shape) == 3 and dtype.itemsize == 1):
        size = math.prod(shape) * dtype.itemsize
        require_within("bytes in one array", size, OBSERVATION_BYTES, "Use fewer episodes.")
