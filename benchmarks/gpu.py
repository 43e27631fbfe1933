"""Each learner's retrains a minute, in one process, on the CPU and on the GPU, with the mean return of each."""

import contextlib
import sys
import tempfile
import time
from typing import Any

from benchmarks.harness import random_batches, run, say, study
from r2rise.attribution.records import Records
from r2rise.errors import InputError
from r2rise.learners import hardware
from r2rise.pipeline.jobs.retrains import retrainer_for
from r2rise.stats import describe, mean_interval

LANDER = {"env": "LunarLander-v3", "max_episode_steps": 400, "episodes": 4}
BREAKOUT = {"env": "BreakoutNoFrameskip-v4", "record": {"episodes": 4}, "max_episode_steps": 500, "episodes": 2}
CHUNKS = {"hidden": [256, 256, 256], "history": 2, "chunk": 8, "batch_size": 128, "steps": 500}
ROWS: dict[str, dict[str, Any]] = {
    "bc": LANDER | {"masks": 50},
    "bc-chunks": LANDER | {"masks": 10, "bc": CHUNKS},
    "imitation_bc": LANDER | {"masks": 3, "learners": ["imitation_bc"]},
    "bc-nature": BREAKOUT | {"masks": 2, "bc": {"steps": 500}},
    "bc-compact": BREAKOUT | {"masks": 2, "bc": {"steps": 500, "network": "compact"}},
    "gail": BREAKOUT | {"masks": 2, "learners": ["gail"], "gail": {"steps": 8192}},
}


def measure(settings: dict[str, Any], device: str) -> str:
    plan = study(**settings, device=device)
    (experiment,) = plan.experiments
    run(*experiment.source.demos.outputs)
    node, retrainer = random_batches(experiment)[0], retrainer_for(experiment)
    trials = list(map(node.batch.trials(experiment), range(node.batch.count)))
    started = time.perf_counter()
    done = [retrainer.retrain(trials[first : first + node.stack]) for first in range(0, len(trials), node.stack)]
    rate = 60 * len(trials) / (time.perf_counter() - started)
    return f"{rate:.3g} a minute, return {describe(mean_interval(Records.join(done).scores))}"


if __name__ == "__main__":
    hardware.prefer("cuda")
    try:
        hardware.device()
    except InputError as error:
        sys.exit(str(error))
    say("learner", "CPU", "GPU")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[1:] or ROWS:
            say(name, *(measure(ROWS[name], device) for device in ("cpu", "cuda")))
