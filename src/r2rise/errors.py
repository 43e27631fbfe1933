"""Errors that are shown to users as a message, without a traceback."""

import errno
from pathlib import Path

ERROR_PREFIX, WARNING_PREFIX = "r2rise: error: ", "r2rise: warning: "
# For a run that can go on only once a person has done something.
WAITING_PREFIX = "r2rise: waiting: "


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


def explained(error: Exception) -> str:
    """One line for an error that r2rise did not raise itself."""
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS) and error.filename:
        return f"{Path(error.filename).absolute()}: {error.strerror}. Change its permissions, or use another folder."
    return f"{type(error).__name__}: {error}"
