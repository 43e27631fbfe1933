"""Find which frames of a set of demonstrations help or hurt an imitation policy, by retraining."""

import importlib

__version__ = "0.2.0"

# Each is imported when it is first used, which keeps the command quick to start.
_EXPORTS = {
    "explain": "r2rise.api",
    "Explanation": "r2rise.api",
    "audit": "r2rise.faults.run",
    "InputError": "r2rise.errors",
}
__all__ = ["Explanation", "InputError", "audit", "explain"]


def __getattr__(name: str) -> object:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'r2rise' has no attribute {name!r}")
    return getattr(importlib.import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_EXPORTS]
