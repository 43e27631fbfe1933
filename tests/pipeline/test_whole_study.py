import csv
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import REACH, ROOT, Folder, flat_arrays, play, towards_zero

from r2rise import archive
from r2rise.environments import Task


def test_a_study_finds_the_bad_operator_and_hands_back_a_better_dataset(tmp_path):
    curation = {"budget": 120, "export": ["npz", "imitation", "minari"]}
    folder = Folder(
        tmp_path, masks=100, episodes=50, controls=4, curation=curation, curves={"shares": [30], "repeats": 6}
    )
    output = folder.run().output
    assert " left: " in output
    assert str(tmp_path / "results" / "s" / "report.html") in output.partition("Worth opening")[2]
    assert folder.run().jobs == {}

    summary = folder.summary
    assert (summary["map"]["signal"], summary["curation"]["adopted"]) == (True, True)
    assert summary["curation"]["returns"]["chosen"]["mean"] > -4 > -6 > summary["curation"]["returns"]["all"]["mean"]
    assert (folder.column("episodes.csv", "episode")[-10:] % 2 == 1).all()
    least, most, random = folder.column("curves.csv", "mean")
    assert least < random < most
    (curves,) = tmp_path.glob("results/.cache/curves/*/finding.npz")
    leads = {line: lead["mean"] for line, lead in archive.load(curves)[0]["lead_of_most"].items()}
    assert leads == pytest.approx({"least": most - least, "random": most - random}, rel=1e-4)

    kept, checked = folder.column("curated.csv", "keep").sum(), summary["curation"]["returns"]["chosen"]["mean"]
    for export in ("curated.npz", "curated-imitation", "curated-minari"):
        again = Folder(tmp_path / export, demos=str(tmp_path / folder.published(export)), levels=[10], masks=10)
        again.run(again.published("summary.json"))
        assert again.summary["demos"]["snippets"] >= kept - 30
        assert again.summary["map"]["policies"]["mean"] == pytest.approx(checked, abs=1)

    assert folder.run("--report", "snakemake.html").code == 0
    assert "importance.csv" in (tmp_path / "snakemake.html").read_text()


def test_the_docs_scikit_learn_learner_and_clean_data_left_whole(tmp_path):
    example = ROOT / "docs" / "examples" / "forest.py"
    assert any(example.read_text() in page.read_text() for page in (ROOT / "docs").glob("*.md"))
    folder = Folder(tmp_path, learners=["forest:Forest"], learner_kwargs={"forest:Forest": {"trees": 5}}, masks=10)
    folder.settings |= {"curation": {"budget": 40}, "curves": {"shares": [50], "repeats": 1}}
    shutil.copy(example, tmp_path)
    np.savez(tmp_path / "demos.npz", **flat_arrays(play(Task(REACH), towards_zero, 30)))
    folder.run(*map(folder.published, ["importance.csv", "curves.csv", "curated.csv", "summary.json"]))
    assert folder.summary["map"]["policies"]["mean"] > -4
    assert folder.column("curated.csv", "keep").all()


def test_atari_goes_through_the_same_rules(folder):
    folder.settings |= {"env": "BreakoutNoFrameskip-v4", "demos": None, "record": {"episodes": 2, "frames": 60}}
    folder.settings |= {"learners": ["bc"], "bc": {"network": "compact", "steps": 5}, "masks": 3, "episodes": 1}
    folder.settings |= {"max_episode_steps": 30}
    folder.run()
    assert (folder.path / folder.published().parents[1] / "figures" / "frames.png").exists()
    assert folder.summary["map"]["verdict"].startswith("No detectable signal")
    assert (folder.path / "results" / "s" / "report.html").exists()


def test_the_papers_figures_for_any_environment(folder):
    gail = {"steps": 160, "envs": 4, "n_steps": 20, "batch_size": 40, "n_epochs": 1, "demo_batch_size": 16}
    folder.settings |= {"learners": ["toy:Linear", "gail"], "gail": gail, "masks": 10, "paper_figures": True}
    folder.settings["curves"] = {"shares": [], "repeats": 2}
    figures = folder.published().parents[1] / "figures"
    names = ("maps", "frames", "segments", "deviation", "transfer")
    folder.run(*(figures / f"{name}.csv" for name in names))
    tables = {name: list(csv.DictReader((folder.path / figures / f"{name}.csv").open())) for name in names}
    assert {name: len(rows) for name, rows in tables.items()} == {
        "maps": 240,
        "frames": 16,
        "segments": 40,
        "deviation": 2,
        "transfer": 9,
    }
    assert float(tables["deviation"][0]["masks_alone"]) == pytest.approx(1)
    assert {row["chosen_by"] for row in tables["transfer"]} == {"toy:Linear's map", "gail's map", "random"}


def test_a_wheel_runs_in_an_empty_folder(folder, tmp_path):
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), site, "zip")
    with (site / "r2rise" / "report" / "templates" / "page.css").open("a") as styles:
        styles.write("/* from the wheel */")
    folder.run("results/s/report.html", env=os.environ | {"PYTHONPATH": str(site)})
    assert "/* from the wheel */" in (folder.path / "results/s/report.html").read_text()
    assert len(list((site / "r2rise" / "experts" / "weights").glob("*.npz"))) == 3


def test_logged_rollouts_stand_in_for_the_environment(folder):
    rng = np.random.default_rng(0)
    logged = play(Task(REACH), lambda env: int(env.x < 0) if rng.random() < 0.6 else int(env.x < 0.7), 60, seed=9)
    np.savez(folder.path / "logged.npz", **flat_arrays(logged))
    del folder.settings["env"]
    folder.settings |= {"rollouts": "logged.npz", "masks": 60}
    refused = folder.run("--config", "groups=operator", fails=True)
    assert ("groups: 'operator' is neither" in refused.output, refused.new_shards) == (True, [])
    assert "play_at_random" not in folder.run().jobs
    folder.settings["env"] = "offline"
    assert (folder.summary["scorer"], folder.summary["cost"]["episodes"]) == ("rollouts", 0)
    assert (folder.column("episodes.csv", "episode")[-10:] % 2 == 1).mean() >= 0.8


def test_each_of_several_files_is_a_group(folder):
    operators = {"ann": towards_zero, "bo": lambda env: int(env.x < 0.9), "cy": towards_zero}
    for seed, (name, act) in enumerate(operators.items()):
        np.savez(folder.path / f"{name}.npz", **flat_arrays(play(Task(REACH), act, 10, seed)))
    folder.settings |= {"demos": [f"{name}.npz" for name in operators], "groups": list(operators), "masks": 24}
    output = folder.run().output
    assert (output.count("the group 'bo'"), output.count("groups.csv")) == (1, 1)
    assert folder.summary["groups"]["accused"] == ["bo"]
    assert folder.column("groups.csv", "accused").sum() == 1
