"""Running the workflow as users do, and timing it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from r2rise.graph import Graph
from r2rise.study import load_study

ROOT = Path(__file__).parents[1]
CORES = 2


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    # Of the largest process, shared pages included.
    gigabytes: float


def timed(*command: object) -> Usage:
    started = time.perf_counter()
    with Path("output.txt").open("w") as log:
        process = subprocess.Popen([sys.executable, *map(str, command)], stdout=log, stderr=log)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(Path("output.txt").read_text())
    return Usage(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6)


def run(*targets: object) -> Usage:
    """The study that `study` wrote last."""
    return timed("-m", "r2rise", "run", *targets, f"--cores={CORES}", "--configfile=study.yaml")


def study(**settings: Any) -> Graph:
    Path("study.yaml").write_text(json.dumps(settings))
    return Graph(load_study([Path("study.yaml").absolute()], {}, ROOT))


def published(graph: Graph, name: str) -> list[Path]:
    return [path for path in graph.published if path.name == name]


def say(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
