"""Masks a minute through the workflow, beside the loop that a user writes today.

Both sides get $CORES cores (two by default), and a GPU if there is one. Our time is the whole command's, start-up
included. The peer's processes, one a core, are timed once they are warm.
"""

import contextlib
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import harness
from benchmarks.harness import CORES, published, random_batches, run, say, timed
from r2rise.attribution import masks
from r2rise.attribution.steps import records_of
from r2rise.data.dataset import Dataset
from r2rise.data.snippets import Snippets
from r2rise.pipeline.experiment import Experiment
from r2rise.pipeline.plan import Plan
from r2rise.stats import describe, mean_interval

MLP = {"hidden": [64, 64], "steps": 600, "batch_size": 64, "lr": 0.01}
COMPACT = {"network": "compact", "steps": 1000, "batch_size": 64, "lr": 6e-3}
PENDULUM = {"env": "Pendulum-v1", "expert": {"steps": 150_000, "ppo": {"gamma": 0.95, "learning_rate": 0.002}}}


def _warm_up(_: int) -> None:
    import torch

    from benchmarks import peers  # noqa: F401
    from r2rise.learners import hardware

    torch.optim.Adam([torch.zeros(1, requires_grad=True, device=hardware.device())])
    sys.stderr = Path("peer.txt").open("a")  # noqa: SIM115
    time.sleep(2)


def _peer_retrain(job: tuple[Path, str, str, int | None, dict[str, Any], int]) -> tuple[float, float]:
    from benchmarks import peers

    folder, learner, env, limit, settings, index = job
    frames = Dataset(folder)
    snippets = Snippets.cut(frames.episode_ends, 10)
    kept = snippets.frames(masks.random_mask(len(snippets), 50, 0, index))
    demos = peers.transitions(frames.observations(kept), frames.actions[kept])
    return (peers.gail if learner == "gail" else peers.clone)(env, limit, settings, demos, index)


def peer(experiment: Experiment, count: int) -> tuple[float, np.ndarray, float]:
    """Masks a minute, their returns, and the seconds of one training."""
    source = experiment.source
    job = (
        source.demos.folder,
        experiment.learner,
        source.env,
        source.config.max_episode_steps,
        experiment.recipe.settings,
    )
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(_warm_up, range(CORES)))
        started = time.perf_counter()
        returns, training = np.transpose(list(pool.map(_peer_retrain, [(*job, i) for i in range(count)])))
        return 60 * count / (time.perf_counter() - started), returns, training.mean()


def study(**settings: Any) -> Plan:
    """Each policy plays as many episodes as the peer's."""
    return harness.study(**settings, episodes=20)


def prepared(**settings: Any) -> Plan:
    plan = study(**settings)
    run(*plan.sources[0].demos.outputs)
    return plan


def compare(name: str, plan: Plan, theirs: tuple[float, np.ndarray, float], *, with_floor: bool = True) -> None:
    from benchmarks.floors import retrain_floor

    (experiment,) = plan.experiments
    (random,) = random_batches(experiment)
    for shard in random.folder.glob("*.npz"):
        shard.unlink()
    usage = run(*published(plan, "importance.csv"))
    records = records_of(experiment, random.batch)
    rate, training = 60 * len(records) / usage.seconds, records.seconds[:, 0].mean()
    say(
        f"{name}, {len(records)} masks",
        f"{rate:.4g} against {theirs[0]:.4g} a minute: {rate / theirs[0]:.1f}x",
        f"training alone {training:.3g} s against {theirs[2]:.3g}: {theirs[2] / training:.1f}x",
        f"return {describe(mean_interval(records.scores))} against {describe(mean_interval(theirs[1]))}",
        f"{usage.gigabytes:.2f} GB",
    )
    if with_floor:
        floor = retrain_floor(experiment)
        say("  a retrain", floor.beside(60 * CORES / rate), f"training's products {floor.training:.3g} s")


def vector_task(name: str, many: int, **settings: Any) -> None:
    theirs = peer(prepared(**settings, bc=MLP).experiments[0], 10 * CORES)
    compare(name, study(**settings, bc=MLP, masks=100), theirs, with_floor=False)
    compare(name, study(**settings, bc=MLP, masks=many), theirs)


def atari_game(name: str) -> None:
    env = f"{name}NoFrameskip-v4"
    plan = prepared(env=env, bc={"steps": 2000, "batch_size": 32, "lr": 1e-3}, masks=2 * CORES)
    theirs = peer(plan.experiments[0], 2 * CORES)
    compare(f"{name}, Nature CNN", plan, theirs)
    compact = study(env=env, bc=COMPACT, masks=8 * CORES)
    compare(f"{name}, compact CNN", compact, theirs)


def cartpole() -> None:
    vector_task("CartPole", 1000, env="CartPole-v1", expert={"steps": 100_000})


def lander() -> None:
    vector_task("LunarLander", 400, env="LunarLander-v3", max_episode_steps=400, record={"episodes": 60})


def acrobot() -> None:
    vector_task("Acrobot", 400, env="Acrobot-v1", expert={"steps": 150_000})


def breakout() -> None:
    atari_game("Breakout")


def beamrider() -> None:
    atari_game("BeamRider")


def gail() -> None:
    plan = prepared(**PENDULUM, record={"greedy": False}, learners=["gail"], masks=8)
    compare("GAIL on Pendulum", plan, peer(plan.experiments[0], 4))


def expert() -> None:
    from benchmarks import floors, peers

    (source,) = study(env="BreakoutNoFrameskip-v4", expert={"steps": 24_576}).sources
    recipe = source.expert.settings["ppo"]
    ours, theirs = run(source.expert_file).seconds, peers.ppo_seconds(source.env, recipe, CORES)
    say(
        "Expert PPO",
        f"{recipe['steps'] / ours:.0f} against {recipe['steps'] / theirs:.0f} steps a second: {theirs / ours:.2f}x",
    )
    say("  all its steps", floors.expert_floor(source).beside(CORES * ours))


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


def cold() -> None:
    """The default study with a fresh process for each job. No warm one starts where its socket's path is too long."""
    (deep := Path.cwd() / ("x" * 100)).mkdir()
    with mock.patch.dict(os.environ, TMPDIR=str(deep)):
        say(
            "Default study, without the warm process",
            f"{timed('-m', 'r2rise', 'run', f'--cores={CORES}').seconds:.0f} s",
        )


if __name__ == "__main__":
    rows = {row.__name__: row for row in (cartpole, lander, acrobot, breakout, beamrider, gail, expert, default, cold)}
    for name in sys.argv[1:] or rows:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            rows[name]()
