"""Masks a minute through the workflow, beside the loop that a user writes today.

Both sides get $CORES cores (two by default), and a GPU if there is one. Our time is the whole command's, start-up
included. The peer's processes, one a core, are timed once they are warm.
"""

import contextlib
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import CORES, Usage, published, run, say, study, timed
from r2rise import masks
from r2rise.demos.frames import Frames, Snippets
from r2rise.environments import make_simulator
from r2rise.graph import Graph
from r2rise.plan import Experiment
from r2rise.stats import describe, mean_interval
from r2rise.trials import records_of

MLP = {"hidden": [64, 64], "steps": 600, "batch_size": 64, "lr": 0.01}
BREAKOUT = "BreakoutNoFrameskip-v4"
PENDULUM = {"env": "Pendulum-v1", "expert": {"steps": 150_000, "ppo": {"gamma": 0.95, "learning_rate": 0.002}}}


def _warm_up(_: int) -> None:
    import torch

    from benchmarks import peers  # noqa: F401
    from r2rise import hardware

    torch.optim.Adam([torch.zeros(1, requires_grad=True, device=hardware.device())])
    sys.stderr = Path("peer.txt").open("a")  # noqa: SIM115
    time.sleep(2)


def _peer_retrain(job: tuple[Path, str, str, int | None, dict[str, Any], int]) -> tuple[float, float]:
    from benchmarks import peers

    folder, learner, env, limit, settings, index = job
    frames = Frames(folder)
    snippets = Snippets.cut(frames.episode_ends, 10)
    kept = snippets.frames(masks.random_mask(len(snippets), 50, 0, index))
    demos = peers.transitions(frames.observations(kept), frames.actions[kept])
    return (peers.gail if learner == "gail" else peers.clone)(env, limit, settings, demos, index)


def peer(experiment: Experiment, count: int) -> tuple[float, np.ndarray, float]:
    """Masks a minute, their returns, and the seconds of one training."""
    source = experiment.source
    job = (source.demos.folder, experiment.learner, source.env, source.config.max_episode_steps, experiment.settings)
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(_warm_up, range(CORES)))
        started = time.perf_counter()
        returns, training = np.transpose(list(pool.map(_peer_retrain, [(*job, i) for i in range(count)])))
        return 60 * count / (time.perf_counter() - started), returns, training.mean()


def prepared(**settings: Any) -> Graph:
    graph = study(**settings)
    run(*graph.sources[0].unpacked)
    return graph


def compare(name: str, graph: Graph, theirs: tuple[float, np.ndarray, float]) -> Usage:
    (experiment,) = graph.experiments
    for shard in experiment.random[0].node.folder.glob("*.npz"):
        shard.unlink()
    usage = run(*published(graph, "importance.csv"))
    records = records_of(experiment.random[0], Frames(experiment.source.demos.folder))
    rate, (training, evaluation) = 60 * len(records) / usage.seconds, records.seconds.mean(axis=0)
    say(
        f"{name}, {len(records)} masks",
        f"{rate:.4g} against {theirs[0]:.4g} a minute: {rate / theirs[0]:.1f}x",
        f"training alone {training:.3g} s against {theirs[2]:.3g}: {theirs[2] / training:.1f}x",
        f"evaluation {evaluation:.3g} s",
        f"return {describe(mean_interval(records.scores))} against {describe(mean_interval(theirs[1]))}",
        f"{usage.gigabytes:.2f} GB",
    )
    return usage


def floors(experiment: Experiment, flops: float, *, bfloat16: bool = False) -> None:
    """What a retrain would take if its matrix products ran at the measured peak, and a step of the simulator alone."""
    import torch

    square, times = torch.rand(1536, 1536, dtype=torch.bfloat16 if bfloat16 else torch.float32), []
    for _ in range(5):
        started = time.perf_counter()
        square @ square
        times.append(time.perf_counter() - started)
    peak = 2 * len(square) ** 3 / min(times)

    simulator, spent, steps = make_simulator(experiment.source.evaluation_task), 0.0, 0
    slots, space = np.arange(simulator.capacity), simulator.action_space
    simulator.reset(slots, slots)
    while spent < 1:
        actions, started = np.array([space.sample() for _ in slots]), time.perf_counter()
        step = simulator.step(slots, actions)
        spent, steps = spent + time.perf_counter() - started, steps + len(slots)
        if (over := step.terminated | step.truncated).any():
            simulator.reset(slots[over], None)
    say(
        "  floor",
        f"training {flops / peak:.3g} s at {peak / 1e9:.0f} GFLOP/s",
        f"simulator {1e6 * spent / steps:.3g} us a step",
    )


def vector_task(name: str, counts: list[int], **settings: Any) -> None:
    graph = prepared(**settings, bc=MLP)
    theirs = peer(graph.experiments[0], 10 * CORES)
    for count in counts:
        compare(name, study(**settings, bc=MLP, masks=count), theirs)
    simulator = make_simulator(graph.sources[0].task)
    first, last = simulator.encoder.space.shape[0] * 64, 64 * simulator.action_space.n
    floors(graph.experiments[0], MLP["steps"] * MLP["batch_size"] * (4 * first + 6 * (64 * 64 + last)))


def cartpole() -> None:
    vector_task("CartPole", [100, 1000], env="CartPole-v1", expert={"steps": 100_000})


def lander() -> None:
    vector_task("LunarLander", [100, 400], env="LunarLander-v3", max_episode_steps=400, record={"episodes": 60})


def breakout() -> None:
    nature = {"steps": 2000, "batch_size": 32, "lr": 1e-3}
    graph = prepared(env=BREAKOUT, bc=nature, masks=2 * CORES)
    theirs = peer(graph.experiments[0], 2 * CORES)
    compare("Breakout, Nature CNN", graph, theirs)
    # Multiplications in each layer; the first needs no gradient for its input.
    first, rest = 400 * 32 * 256, 81 * 64 * 512 + 49 * 64 * 576 + 3136 * 512
    floors(graph.experiments[0], nature["steps"] * nature["batch_size"] * (4 * first + 6 * rest), bfloat16=True)
    compact = study(env=BREAKOUT, bc={"network": "compact", "steps": 1500, "lr": 3e-3}, masks=4 * CORES)
    compare("Breakout, compact CNN", compact, theirs)


def gail() -> None:
    graph = prepared(**PENDULUM, record={"greedy": False}, learners=["gail"], masks=8)
    compare("GAIL on Pendulum", graph, peer(graph.experiments[0], 4))
    floors(graph.experiments[0], 160_000 * (10 * 6 + 2) * 2 * 64 * 68)


def expert() -> None:
    from benchmarks import peers

    (source,) = study(env=BREAKOUT, expert={"steps": 24_576}).sources
    recipe = source.expert.settings["ppo"]
    ours, theirs = run(source.expert_file).seconds, peers.ppo_seconds(BREAKOUT, recipe, CORES)
    say(
        "Expert PPO",
        f"{recipe['steps'] / ours:.0f} against {recipe['steps'] / theirs:.0f} steps a second: {theirs / ours:.1f}x",
    )


def default() -> None:
    command = ("-m", "r2rise", "run", f"--cores={CORES}")
    usage = timed(*command)
    retraining = sum(np.load(path)["seconds"].sum() for path in Path("results/.cache/retrains").glob("*/*.npz"))
    stages: Counter[str] = Counter()
    for log in Path("results/.cache").glob("*/*/log.txt"):
        stages[log.parts[2]] += float(log.read_text().split()[-2])
    shares = [seconds / CORES / usage.seconds for seconds in (retraining, stages.total())]
    say(
        "Default study",
        f"{usage.seconds:.0f} s",
        f"cores {usage.percent_busy:.0f}% busy",
        f"{shares[0]:.1%} retraining, {shares[1]:.1%} other stages, {1 - sum(shares):.1%} overhead and idle",
    )
    say("  other stages", *(f"{stage} {seconds:.2f} s" for stage, seconds in stages.items()))
    say("Nothing to do", f"{timed(*command).seconds:.1f} s")
    say("r2rise --help", f"{timed('-m', 'r2rise', '--help').seconds:.2f} s")


if __name__ == "__main__":
    rows = {row.__name__: row for row in (cartpole, lander, breakout, gail, expert, default)}
    for name in sys.argv[1:] or rows:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            rows[name]()
