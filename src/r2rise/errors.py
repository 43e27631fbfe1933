"""Errors that are shown to users as a message, without a traceback."""

from pathlib import Path

ERROR_PREFIX = "r2rise: error: "


class InputError(Exception):
    """Something the user supplied is wrong. The message names the cause and the fix."""


class DamagedCacheError(Exception):
    """A cached file is truncated, corrupt or out of step with its parents."""

    def __init__(self, path: Path, reason: object) -> None:
        super().__init__(f"{path} is damaged ({reason})")
        self.path = path


def require_readable_version(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(
            f"{path} has format version {found}, but this r2rise reads versions up to {newest}. Upgrade r2rise."
        )
