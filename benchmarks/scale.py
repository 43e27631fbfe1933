"""Time and memory of each stage, at the paper's size and at ten times it.

Breakout is recorded and retrained for real. The records behind the map and the curation are synthetic.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import published, run, say, study
from r2rise.attribution.records import Records
from r2rise.pipeline.jobs.prepare import open_demos
from r2rise.pipeline.plan import Batch


def stage(name: str, *targets: Path) -> None:
    usage = run(*targets)
    say(name, f"{usage.seconds:.1f} s", f"{usage.own_gigabytes:.2f} GB own", f"{usage.gigabytes:.2f} GB with shared")


def invent_records(batches: list[Batch]) -> None:
    frames, snippets = open_demos(batches[0].experiment.source)
    rng = np.random.default_rng(0)
    for batch in batches:
        for first in range(0, batch.count, 25):
            size = min(25, batch.count - first)
            masks = rng.random((size, len(snippets)), np.float32) > batch.options.get("level", 50) / 100
            rest = (np.zeros((size, 20), bool), np.full(size, ""), np.ones((size, 2)), np.zeros((size, 0, 2)))
            records = Records(masks, rng.random(masks.shape, np.float32), rng.normal(size=(size, 20)), *rest)
            records.save(batch.node / f"{first}-{first + size}.npz", first=first, demos=frames.digest)


def measure(times: int) -> None:
    say(f"{20_000 * times:,} frames, {2000 * times:,} snippets, {2500 * times:,} records")
    base = {"env": "BreakoutNoFrameskip-v4", "bc": {"steps": 200}, "episodes": 2, "controls": 0, "device": "cpu"}
    base |= {"curves": {"shares": []}, "curation": {"budget": 0}}
    (recorded,) = study(**base, record={"episodes": 40 * times, "frames": 500}).sources
    stage("record", *recorded.unpacked)
    base["demos"] = str(recorded.demos / "demos.zarr")
    graph = study(**base, masks=2)
    stage("import the store", *graph.sources[0].unpacked)
    stage("retrain, 200 updates of the Nature CNN", graph.experiments[0].random[0].node / "0-1.npz")
    graph = study(**base, masks=100 * times, levels=[10, 30, 50, 70, 90], seeds=[1, 2, 3, 4, 5])
    invent_records(graph.experiments[0].random)
    stage("reduce to a map", *published(graph, "importance.csv"))
    stage("figures", *published(graph, "maps.png"), *published(graph, "frames.png"))
    stage("report", *published(graph, "report.html"))
    say("report's size", f"{published(graph, 'report.html')[0].stat().st_size / 1e6:.1f} MB")
    graph = study(**base | {"curation": {"budget": 300 * times}})
    invent_records(graph.experiments[0].curation_batches)
    stage("judge the curation", *published(graph, "curated.csv"))
    stage("export every frame", *published(graph, "curated.npz"))


if __name__ == "__main__":
    for times in map(int, sys.argv[1:] or (1, 10)):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            measure(times)
