"""Independent random streams, each named by what it is for."""

import hashlib

import numpy as np


def seed_for(*names: object) -> int:
    """A 31-bit seed, the widest that every simulator and library here accepts."""
    return int.from_bytes(_entropy(names)[:4]) >> 1


def stream(*names: object) -> np.random.Generator:
    return np.random.default_rng(int.from_bytes(_entropy(names)))


def _entropy(names: tuple[object, ...]) -> bytes:
    return hashlib.sha256("/".join(map(str, names)).encode()).digest()
