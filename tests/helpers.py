"""Building small problems, and running the workflow as a user does."""

import csv
import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import yaml

from r2rise.attribution.records import Records
from r2rise.data.store import Episode
from r2rise.environments import Task, make_simulator

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT.parent / "shared" / "samples"
needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="the outside sample files are not here")
R2RISE = [sys.executable, "-m", "r2rise"]
REACH = "toy:Reach-v0"


def play(task, act, episodes, seed=0):
    """Episodes of `act`, a function of the unwrapped environment."""
    env, encoder, played = task.make_env(), make_simulator(task).encoder, []
    for i in range(episodes):
        seen, actions, rewards, over = [env.reset(seed=1000 * seed + i)[0]], [], [], False
        while not over:
            actions.append(act(env.unwrapped))
            observation, reward, terminated, truncated, _ = env.step(actions[-1])
            seen.append(observation)
            rewards.append(reward)
            over = terminated or truncated
        encoded = encoder.encode_steps(seen)
        played.append(Episode(encoded[:-1], np.array(actions), np.array(rewards, float), encoded[-1], bool(terminated)))
    return played


def towards_zero(env):
    if env.action_space.shape:
        return np.array([env.reach * np.clip(-10 * env.x, -1, 1)], np.float32)
    return int(env.x < 0)


def balance(env):
    return int(env.state @ [0.1, 0.3, 3, 1] > 0)


def flat_arrays(episodes):
    return {
        "obs": np.concatenate([e.observations for e in episodes]),
        "actions": np.concatenate([e.actions.reshape(len(e.actions), -1) for e in episodes]),
        "rewards": np.concatenate([e.rewards for e in episodes]),
        "episode_starts": np.concatenate([np.arange(len(e.actions)) == 0 for e in episodes]),
    }


def biased_demos(seed=0):
    """30 episodes of Reach, of which the odd ones walk to 0.7 and not to 0."""
    good, bad = play(Task(REACH), towards_zero, 15, seed), play(Task(REACH), lambda env: int(env.x < 0.7), 15, seed + 1)
    return flat_arrays([episode for pair in zip(good, bad, strict=True) for episode in pair])


def records(masks, scores, agreement=None):
    """Records with one episode each; a NaN score is a failed retrain."""
    masks, scores = np.array(masks, bool), np.array(scores, float)
    agreement = np.zeros(masks.shape) if agreement is None else agreement
    count, failure = len(masks), np.where(np.isnan(scores), "it broke", "")
    rest = (np.zeros((count, 1), bool), failure, np.ones((count, 2)), np.zeros((count, 0, 2)))
    return Records(masks, np.array(agreement, np.float32), scores[:, None], *rest)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.01)


class Run:
    def __init__(self, process, new_shards):
        self.code, self.output = process.returncode, process.stdout
        stats = re.search(r"^-+ +-+\n(.*?)^total", self.output, re.M | re.S)
        rows = (line.rsplit(maxsplit=1) for line in stats[1].splitlines()) if stats else ()
        # A target is a rule too, but does nothing.
        self.jobs = {name: int(count) for name, count in rows if name != "all" and "/" not in name}
        self.new_shards = new_shards

    def retrained(self, kind=""):
        """The numbers of the retrains that this run did, in batches of a kind."""
        shards = (path for path in self.new_shards if f"-{kind}" in path.parent.name)
        return sorted(i for path in shards for i in range(*map(int, path.stem.split("-"))))


class Folder:
    """A user's folder with a study file, demonstrations and their own code. The default study here takes seconds."""

    def __init__(self, path, **settings):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / "tests" / "toy.py", path)
        np.savez(path / "demos.npz", **biased_demos())
        self.settings = {"name": "s", "env": REACH, "demos": "demos.npz", "snippet": 5, "learners": ["toy:Linear"]}
        self.settings |= {"masks": 20, "episodes": 10, "controls": 0, "curves": {"shares": []}}
        self.settings |= {"curation": {"budget": 0}} | settings

    def published(self, name="importance.csv"):
        parts = (re.sub("[/:]", "_", part) for part in (self.settings["env"], self.settings["learners"][0]))
        return Path("results", self.settings["name"], *parts, name)

    def command(self, *arguments, cores=2):
        (self.path / "study.yaml").write_text(yaml.safe_dump(self.settings))
        return [
            *R2RISE,
            "run",
            *map(str, arguments),
            *([f"--cores={cores}"] if cores else []),
            "--configfile=study.yaml",
        ]

    def shards(self):
        return {path: path.stat().st_ino for path in self.path.glob("results/.cache/retrains/*/[0-9]*.npz")}

    def run(self, *arguments, cores=2, fails=False, **options):
        before = self.shards()
        process = self.call(self.command(*arguments, cores=cores), **options)
        assert bool(process.returncode) == fails, process.stdout
        return Run(process, [path for path, inode in self.shards().items() if before.get(path) != inode])

    def call(self, command, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, cwd=self.path, timeout=600, **pipes, **options)

    def start(self, *arguments, cores=2, **options):
        with (self.path / "output.txt").open("w") as log:
            command = self.command(*arguments, cores=cores)
            return subprocess.Popen(command, cwd=self.path, stdout=log, stderr=log, start_new_session=True, **options)

    def map(self, **changes):
        """Change settings, and ask for importance.csv alone."""
        self.settings |= changes
        return self.run(self.published())

    def text(self, name="importance.csv"):
        return (self.path / self.published(name)).read_text()

    def column(self, name, column):
        return np.array([row[column] or "nan" for row in csv.DictReader(self.text(name).splitlines())], float)

    @property
    def summary(self):
        return json.loads(self.text("summary.json"))
