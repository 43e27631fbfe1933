"""r2rise estimate: time one retrain, and work out what the whole study will cost."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from r2rise.errors import InputError
from r2rise.pipeline.jobs.environment import claim_gpu, limit_threads

if TYPE_CHECKING:
    from r2rise.pipeline.plan import Experiment


def estimate(files: list[str], settings: list[str], directory: Path, cores: int | None) -> None:
    limit_threads()
    from snakemake.cli import parse_config

    from r2rise.cli import project_folder
    from r2rise.pipeline.graph import Graph
    from r2rise.pipeline.progress import duration
    from r2rise.pipeline.study import load_study

    paths = [Path(file).absolute() for file in files]
    directory.mkdir(parents=True, exist_ok=True)
    os.chdir(directory)
    graph = Graph(load_study(paths, parse_config(settings), project_folder()))
    if missing := [str(path) for source in graph.sources for path in source.unpacked if not path.exists()]:
        print("Preparing the demonstrations first; the study will reuse them.", flush=True)
        options = ["--configfile", *map(str, paths)] * bool(paths) + ["--config", *settings] * bool(settings)
        if subprocess.run(
            [sys.executable, "-m", "r2rise", "run", *missing, "--quiet", "rules", "progress", *options]
        ).returncode:
            sys.exit(1)

    with claim_gpu(graph.config.device):
        seconds, disk = map(sum, zip(*map(_measure, graph.experiments), strict=True))
    cores = cores or os.cpu_count() or 1
    shared = max(source.unpacked[1].stat().st_size for source in graph.sources)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"\ntime    {duration(seconds / cores)} on {cores} cores ({seconds / 3600:.2f} core-hours)")
    print(f"memory  {memory / 1e9:.1f} GB a job, of which up to {shared / 1e9:.1f} GB is shared between jobs")
    print(f"disk    {disk / 1e6:,.0f} MB more")


def _measure(experiment: "Experiment") -> tuple[float, float]:
    """Seconds and bytes for the retrains that the cache does not hold yet."""
    from r2rise.pipeline import costs
    from r2rise.pipeline.jobs.play import retrainer_for
    from r2rise.pipeline.shards import Workers
    from r2rise.pipeline.trials import trials_of

    shards = [path for batch in experiment.batches() for path in batch.cover(Workers()) if not path.exists()]
    left = sum(int(stop) - int(start) for start, stop in (path.stem.split("-") for path in shards))
    retrainer, batch = retrainer_for(experiment, threads=1), experiment.random[len(experiment.random) // 2]
    trial = trials_of(batch, retrainer.problem.frames, retrainer.snippets)
    started = time.perf_counter()
    records = retrainer.retrain([trial(i) for i in range(batch.stack)])
    each = (time.perf_counter() - started) / len(records)
    if not records.succeeded.any():
        raise InputError(f"{experiment.learner} failed on {experiment.source.env}: {records.failure[0]}")
    print(f"{experiment.source.env}, {experiment.learner}: {each:.2f} s a retrain, {left:,} retrains to do", flush=True)
    size = (records.agreement.nbytes + records.masks.size / 8 + records.returns.nbytes) / len(records)
    return each * left + costs.STARTUP_SECONDS * len(shards), size * left
