"""Running one job: its log, its GPU, and turning what goes wrong into a message."""

import importlib
import logging
import os
import sys
import time
from pathlib import Path

from r2rise.errors import ERROR_PREFIX, DamagedCacheError, InputError
from r2rise.files import write_json
from r2rise.pipeline.graph import Graph
from r2rise.pipeline.jobs.environment import claim_gpu
from r2rise.pipeline.publish import discard, seal

GPU_JOBS = ("prepare.train_expert", "play.retrain_masks")
PUBLISHED_STAGES = ("map", "curves", "curation", "export", "summary", "figure", "report")


def execute(graph: Graph, job: str, log_name: str, threads: str) -> int:
    """Run `job`, a function such as play.retrain_masks, for the cached folder that holds its log."""
    log, terminal = Path(log_name), os.fdopen(os.dup(2), "w")
    with log.open("w") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", force=True)
    try:
        step = graph.steps[log.parent]
        write_json(step.node / "settings.json", step.node.settings)
        module, function = job.split(".")
        with claim_gpu(graph.config.device if job in GPU_JOBS else "cpu"):
            work, started = (
                getattr(importlib.import_module(f"r2rise.pipeline.jobs.{module}"), function),
                time.perf_counter(),
            )
            work(step, log.stem, int(threads))
            logging.info("finished in %.2f s", time.perf_counter() - started)
        if step.node.stage in PUBLISHED_STAGES:
            seal(step.node.folder)
        sys.stdout.flush()
        return 0
    except InputError as error:
        message = str(error)
    except DamagedCacheError as error:
        message = discard(error)
    except Exception as error:
        logging.exception("the job failed")
        message = f"{job} failed with {type(error).__name__}: {error}. The traceback is in {log}"
    for place in (terminal, sys.stderr):
        print(f"{ERROR_PREFIX}{message}", file=place, flush=True)
    return 1
