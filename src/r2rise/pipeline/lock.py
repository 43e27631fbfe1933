"""One run at a time in a folder. The system releases the lock when its process dies, so there is nothing to unlock."""

import fcntl
import logging
import os
from pathlib import Path
from typing import IO

from r2rise.errors import InputError
from r2rise.pipeline.layout import CACHE


def lock_results(cache: Path = CACHE) -> IO[str]:
    """Held until the returned file is closed."""
    cache.mkdir(parents=True, exist_ok=True)
    file = (cache / "lock").open("a+")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        with file:
            file.seek(0)
            holder = file.read()
        raise InputError(
            f"another run ({holder}) is using {cache.parent.resolve()}. Wait for it, or use another --directory."
        ) from None
    except OSError as error:
        logging.warning("r2rise: this file system has no locks (%s), so take care to start one run at a time.", error)
    file.truncate(0)
    file.write(f"process {os.getpid()} on {os.uname().nodename}")
    file.flush()
    return file
