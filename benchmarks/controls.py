"""Does GAIL learn from the demonstrations? Its return from an expert's, and from random play's."""

import contextlib
import sys
import tempfile

import yaml

from benchmarks.harness import ROOT, random_batches, run, say, study
from r2rise.attribution.steps import records_of
from r2rise.config.learners import GAIL
from r2rise.stats import describe, mean_interval

SETTINGS = yaml.safe_load((ROOT / "studies" / "paper-workstation.yaml").read_text())
# Random play does not last 1,000 frames of Breakout, so its episodes are shorter and more.
RANDOM = {"planted_share": 1, "planted_operator": "random", "frames": 100, "episodes": 40}
PENDULUM = {"env": "Pendulum-v1", "set": {"gail": GAIL().model_dump()}}


def control(env: str) -> None:
    returns = []
    # The study's short Pendulum set is meant to starve the learner; this one is the size of the random set.
    for record in ({"episodes": 20}, RANDOM):
        overrides = [*SETTINGS["overrides"], {"set": {"masks": 4, "record": record}}, PENDULUM]
        plan = study(**SETTINGS | {"overrides": overrides})
        (gail,) = (each for each in plan.experiments if (each.source.env, each.learner) == (env, "gail"))
        run(*gail.findings["map"].outputs)
        returns.append(mean_interval(records_of(gail, random_batches(gail)[0].batch).scores))
    say(env, *map(describe, returns))


if __name__ == "__main__":
    say("environment", "expert demonstrations", "random demonstrations")
    for env in sys.argv[1:] or SETTINGS["env"]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            control(env)
