"""Commands and scores by hand, through `r2rise run`."""

import csv
import itertools
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml

DOCS = Path(__file__).parents[2] / "docs"


def run(folder):
    command = [sys.executable, "-m", "r2rise", "run", "--cores=2", "--configfile=s.yaml"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def save_cartpole(path, *, wrong, seed):
    observations = np.random.default_rng(seed).normal(0, [0.1, 0.3, 0.05, 0.4], (400, 4)).astype(np.float32)
    actions = (observations @ [0.1, 0.3, 3, 1] > 0) ^ wrong
    np.savez(path, obs=observations, actions=actions.astype(int), episode_starts=np.arange(400) % 40 == 0)


def test_the_documented_study_gives_its_command_twelve_runs_at_most(tmp_path):
    folder = tmp_path / "a 'user's' $folder"
    folder.mkdir()
    shutil.copy(DOCS / "examples" / "train.py", folder)
    save_cartpole(folder / "demos.npz", wrong=np.arange(400) >= 240, seed=0)
    study = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (DOCS / "slow-training.md").read_text(), re.S)[1])
    smaller = {"masks": 50, "episodes": 3, "bc": {"steps": 60}, "curation": {"budget": 40}, "curves": {"shares": []}}
    (folder / "s.yaml").write_text(yaml.safe_dump(study | smaller))
    code, output = run(folder)
    assert code == 0, output
    summary = json.loads((folder / "results/s/CartPole-v1/command/summary.json").read_text())
    assert summary["cost"]["learner_retrains"] == len(list(folder.glob("results/s.runs/*/out/weights.npy"))) == 12
    written = [np.loadtxt(file).mean() for file in folder.glob("results/s.runs/*/scores.txt")]
    for arm, runs in {"chosen": 4, "all": 4, "random": 2}.items():
        means = np.mean(list(itertools.combinations(written, runs)), axis=1)
        assert np.isclose(means, summary["curation"]["returns"][arm]["mean"]).any()


def test_a_study_waits_for_scores_by_hand_and_follows_a_correction(tmp_path):
    for seed, name in enumerate(["old", "new"]):
        save_cartpole(tmp_path / name, wrong=False, seed=seed)
    study = {"demos": ["old.npz", "new.npz"], "groups": ["old", "new"], "max_retrains": 10, "learners": ["command"]}
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(study | {"command": {"evaluate": "hand", "episodes": 2}}))
    _, output = run(tmp_path)
    assert output.count("scores are awaited") == 1, output
    table, groups = tmp_path / "results/s.runs/scores.csv", tmp_path / "results/s/offline/command/groups.csv"
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert len(rows) == 10 * 2

    def share_of_new(run_name):
        subset = np.concatenate([np.load(file)["obs"] for file in (table.parent / run_name).rglob("*.npz")])
        return np.isin(subset[:, 0], np.load(tmp_path / "new.npz")["obs"][:, 0]).mean()

    for worth in (-3, 5):
        lines = [f"{row['run']};{row['episode']};{worth * share_of_new(row['run'])}".replace(".", ",") for row in rows]
        table.write_text("\r\n".join(["\ufeffRun;Episode;Score", *lines]), encoding="utf-8")
        code, output = run(tmp_path)
        assert code == 0, output
        effects = {row["group"]: float(row["effect"]) for row in csv.DictReader(groups.read_text().splitlines())}
        assert effects == {"new": worth / 2, "old": -worth / 2}
