"""Time and memory of each stage, at the paper's size and at ten times it.

Breakout is recorded and retrained for real. The records behind the map and the curation are synthetic.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import published, random_batches, run, say, study
from r2rise.attribution.records import SKIPPED, Records
from r2rise.pipeline.nodes import BatchNode


def stage(name: str, *targets: Path) -> None:
    usage = run(*targets)
    say(name, f"{usage.seconds:.1f} s", f"{usage.own_gigabytes:.2f} GB own", f"{usage.gigabytes:.2f} GB with shared")


def invent_records(nodes: list[BatchNode]) -> None:
    """Batches that choose their masks by earlier results get the masks that they would choose."""
    experiment, rng = nodes[0].experiment, np.random.default_rng(0)
    for node in nodes:
        if inputs := [path for parent in node.parents for path in parent.outputs if not path.exists()]:
            run(*inputs)
        trial, episodes = node.batch.trials(experiment), node.batch.episodes
        for first in range(0, node.batch.count, 25):
            masks = np.array([trial(i).mask for i in range(first, min(first + 25, node.batch.count))])
            size, failure = len(masks), np.where(masks.any(axis=1), "", SKIPPED)
            returns = np.where(masks.any(axis=1)[:, None], rng.normal(size=(size, episodes)), np.nan)
            rest = (np.zeros((size, episodes), bool), failure, np.ones((size, 2)), np.zeros((size, 0, 2)))
            records = Records(masks, rng.random(masks.shape, np.float32), returns, *rest)
            records.save(node / f"{first}-{first + size}.npz", first=first, demos=experiment.dataset.digest)


def measure(times: int) -> None:
    say(f"{20_000 * times:,} frames, {2000 * times:,} snippets, {2500 * times:,} records")
    base = {"env": "BreakoutNoFrameskip-v4", "bc": {"steps": 200}, "episodes": 2, "controls": 0, "device": "cpu"}
    base |= {"curves": {"shares": []}, "curation": {"budget": 0}}
    (recorded,) = study(**base, record={"episodes": 40 * times, "frames": 500}).sources
    stage("record", *recorded.demos.outputs)
    base["demos"] = str(recorded.demos / "demos.zarr")
    plan = study(**base, masks=2)
    stage("import the store", *plan.sources[0].demos.outputs)
    stage("retrain, 200 updates of the Nature CNN", random_batches(plan.experiments[0])[0] / "0-1.npz")
    plan = study(**base, masks=100 * times, levels=[10, 30, 50, 70, 90], seeds=[1, 2, 3, 4, 5])
    invent_records(random_batches(plan.experiments[0]))
    stage("reduce to a map", *published(plan, "importance.csv"))
    stage("figures", *published(plan, "maps.png"), *published(plan, "frames.png"))
    stage("report", *published(plan, "report.html"))
    say("report's size", f"{published(plan, 'report.html')[0].stat().st_size / 1e6:.1f} MB")
    plan = study(**base | {"masks": 100, "seeds": [6], "curation": {"budget": 300 * times, "export": ["npz"]}})
    invent_records([node for node in plan.experiments[0].batches if node.stage != "curves"])
    stage("judge the curation", *published(plan, "curated.csv"))
    stage("export every frame", *published(plan, "curated.npz"))


if __name__ == "__main__":
    for times in map(int, sys.argv[1:] or (1, 10)):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            measure(times)
