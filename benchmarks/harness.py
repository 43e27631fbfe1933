"""Running the workflow as users do, and timing it."""

import contextlib
import itertools
import json
import os
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from r2rise.pipeline.experiment import Experiment
from r2rise.pipeline.nodes import BatchNode
from r2rise.pipeline.plan import Plan
from r2rise.pipeline.study import load_study

ROOT = Path(__file__).parents[1]
CORES = int(os.environ.get("CORES", "2"))


class Usage(NamedTuple):
    seconds: float
    percent_busy: float
    # Of the largest job, sampled five times a second: in all, and without the mapped files that jobs share.
    gigabytes: float
    own_gigabytes: float


def timed(*command: object) -> Usage:
    started, peaks = time.perf_counter(), [0, 0]
    psutil.cpu_percent()
    with Path("output.txt").open("w") as log:
        process = psutil.Popen([sys.executable, *map(str, command)], stdout=log, stderr=log)
    for tick in itertools.count():
        if process.poll() is not None:
            break
        with contextlib.suppress(psutil.Error):
            for memory in (child.memory_info() for child in process.children(recursive=True)) if tick % 20 == 0 else ():
                peaks = [max(peaks[0], memory.rss), max(peaks[1], memory.rss - memory.shared)]
        time.sleep(0.01)
    if process.returncode:
        sys.exit(Path("output.txt").read_text())
    return Usage(time.perf_counter() - started, psutil.cpu_percent(), *(peak / 1e9 for peak in peaks))


def run(*targets: object) -> Usage:
    """The study that `study` wrote last."""
    return timed("-m", "r2rise", "run", *targets, f"--cores={CORES}", "--configfile=study.yaml")


def study(**settings: Any) -> Plan:
    Path("study.yaml").write_text(json.dumps(settings))
    return Plan(load_study([Path("study.yaml").absolute()], {}))


def published(plan: Plan, name: str) -> list[Path]:
    return [plan.folder / each for each in plan.published if Path(each).name == name]


def random_batches(experiment: Experiment) -> list[BatchNode]:
    return [node for node in experiment.batches if node.batch.name == "random"]


def say(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
