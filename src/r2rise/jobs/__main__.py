"""python -m r2rise.jobs JOB LOG THREADS: run one job, for the cached folder that holds LOG."""

import importlib
import logging
import os
import sys
from pathlib import Path

from r2rise.errors import ERROR_PREFIX, DamagedCacheError, InputError
from r2rise.files import remove, write_json
from r2rise.jobs.environment import claim_gpu, limit_threads


def main(job: str, log: Path, threads: int) -> int:
    limit_threads()
    from r2rise.frozen import thaw
    from r2rise.graph import Graph

    terminal = os.fdopen(os.dup(2), "w")
    with log.open("w") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    try:
        study = thaw()
        step = Graph(study).steps[log.parent]
        write_json(step.node / "settings.json", step.node.settings)
        module, function = job.split(".")
        with claim_gpu(study.config.device):
            getattr(importlib.import_module(f"r2rise.jobs.{module}"), function)(step, log.stem, threads)
        return 0
    except InputError as error:
        message = str(error)
    except DamagedCacheError as error:
        remove(error.path)
        message = f"{error}. It has been removed: run the same command again to recompute it."
    except Exception as error:
        logging.exception("the job failed")
        message = f"{job} failed with {type(error).__name__}: {error}. The traceback is in {log}"
    for place in (terminal, sys.stderr):
        print(f"{ERROR_PREFIX}{message}", file=place, flush=True)
    return 1


if __name__ == "__main__":
    code = main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
    sys.stdout.flush()
    os._exit(code)  # tearing down torch takes a fifth of a second, and every file is already closed
