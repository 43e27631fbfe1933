import os
import subprocess
import sys
from functools import partial

import gymnasium as gym
import nbformat
import numpy as np
import pandas as pd
import pytest
import toy
from helpers import REACH, ROOT, Folder, biased_demos
from nbclient import NotebookClient

import r2rise

SMALL = {"snippet": 5, "masks": 20, "episodes": 5, "controls": 0, "curves": {"shares": []}, "progress": False}
UNGUARDED = """
import gymnasium as gym, torch, r2rise, toy
torch.ones(300, 300) @ torch.ones(300, 300)
print("ran")
class Near(toy.Reach): pass
gym.register("Near-v0", Near, max_episode_steps=20)
settings = {"masks": 4, "episodes": 2, "controls": 0, "curves": {"shares": []}, "curation": {"budget": 0}}
print(len(r2rise.explain("demos.npz", env="Near-v0", bc={"steps": 20}, **settings).importance))
"""


def test_objects_in_memory_give_the_workflows_numbers(tmp_path):
    folder = Folder(tmp_path / "work", episodes=5, curation={"budget": 40})
    names = ["importance.csv", "episodes.csv", "curated.csv"]
    folder.run(*map(folder.published, [*names, "summary.json"]))

    class Mine(toy.Linear):
        pass

    arrays = biased_demos()
    episodes = [{key: arrays[key][i : i + 20] for key in ("obs", "actions", "rewards")} for i in range(0, 600, 20)]
    result = r2rise.explain(episodes, lambda: gym.make("Reach-v0"), learner=Mine, curation={"budget": 40}, **SMALL)
    for name, table in zip(names, (result.importance, result.episodes, result.curated), strict=True):
        pd.testing.assert_frame_equal(table, pd.read_csv(folder.path / folder.published(name)), check_dtype=False)
    assert result.summary["curation"] == folder.summary["curation"]
    assert result.summary["curation"]["verdict"] in repr(result)
    assert result[Mine].summary == result["Mine"].summary == result.summary
    assert result.plot()._repr_png_().startswith(b"\x89PNG")
    saved = result.save(tmp_path / "saved")
    assert [(saved / name).read_text() for name in names] == [folder.text(name) for name in names]
    assert len(np.load(saved / "curated.npz")["actions"]) == 5 * result.curated.keep.sum()
    assert {"report.html", "figures", "summary.json"} <= {path.name for path in saved.iterdir()}


def test_a_script_that_has_used_torch_needs_no_main_guard(folder):
    (folder.path / "script.py").write_text(UNGUARDED)
    done = subprocess.run([sys.executable, "script.py"], cwd=folder.path, capture_output=True, text=True, timeout=600)
    assert done.stdout.split() == ["ran", "60"], done.stderr
    assert not (folder.path / "results").exists()


def test_a_directory_keeps_retrains_for_the_next_call(folder):
    explain = partial(r2rise.explain, folder.path / "demos.npz", REACH, learner=toy.Linear, directory=folder.path)
    settings = SMALL | {"curation.budget": 0}
    explain(**settings)
    first = folder.shards()
    assert explain(**settings | {"masks": 25}).curated is None
    new = [path.stem.split("-") for path, inode in folder.shards().items() if first.get(path) != inode]
    assert sorted(i for start, stop in new for i in range(int(start), int(stop))) == [20, 21, 22, 23, 24]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"maks": 3}, "Did you mean masks"),
        ({"env": toy.Reach()}, "Give its id, or a function"),
        ({"demos": biased_demos() | {"obs": np.full((600, 2), np.nan)}}, "episode 0"),
    ],
)
def test_a_mistake_raises_its_message(settings, message):
    with pytest.raises(r2rise.InputError, match=message):
        r2rise.explain(**{"demos": biased_demos(), "env": REACH, "learner": toy.Linear} | SMALL | settings)


def test_importing_the_package_loads_nothing_heavy():
    check = "import sys, r2rise, r2rise.cli; assert not {'numpy', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_example_notebook_runs_and_improves_its_policy(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")  # noqa: PTH120
    notebook = nbformat.read(ROOT / "docs" / "examples" / "explain.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell("assert result.summary['curation']['adopted']"))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("image/png" in output.get("data", ()) for cell in notebook.cells for output in cell.get("outputs", ()))
    assert (tmp_path / "cartpole" / "report.html").exists()
