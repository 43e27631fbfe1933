import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from pydantic import ValidationError

from r2rise.attribution.records import Trial
from r2rise.attribution.retrain import Retrainer
from r2rise.config import Config
from r2rise.data.build import build_dataset
from r2rise.data.snippets import Snippets
from r2rise.errors import InputError
from r2rise.learners import Problem, recipe
from r2rise.scoring.external import ExternalScorer
from r2rise.scoring.external_table import AwaitingScoresError

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
GOOD, BAD = np.arange(6) < 3, np.arange(6) >= 3
# Each notes its call, and fails once for each file named after it.
SCRIPTS = {
    "train.sh": 'printf "%s\\n" "$@" "$GREETING" "$OMP_NUM_THREADS" > "$1/arguments"; ls "$1" > "$1/found"',
    "evaluate.sh": 'test -e "$1/arguments" && seq "$2" > "$3"',
}
SEPARATE = {"train": "sh train.sh {out} --list={episode_list} {seed} {demos}"}
SEPARATE["evaluate"] = "sh evaluate.sh {out} {episodes} {scores}"


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Six CartPole episodes, of which the last three push the wrong way, in a folder with an awkward name."""
    folder = tmp_path / """it's a "$(study)" {seed}"""
    folder.mkdir()
    monkeypatch.chdir(folder)
    observations = np.random.default_rng(0).normal(0, [0.1, 0.3, 0.05, 0.4], (300, 4)).astype(np.float32)
    actions = (observations @ [0.1, 0.3, 3, 1] > 0) ^ BAD.repeat(50)
    np.savez("demos.npz", obs=observations, actions=actions.astype(int), episode_starts=np.arange(300) % 50 == 0)
    dataset = build_dataset(folder / "demos.npz", tmp_path / "dataset")
    for name, body in SCRIPTS.items():
        fail = (
            f'for f in {name}.fail*; do if [ -e "$f" ]; then rm "$f"; touch "$1/half"; echo no disk; exit 3; fi; done'
        )
        Path(name).write_text(f"echo {name} >> calls\n{fail}\n{body}\n")

    def retrain(*masks, settings=None, **command):
        config = Config(
            **{"demos": str(folder / "demos.npz"), "snippet": "episode", "command": command} | (settings or {})
        )
        learner = recipe("command", config, images=False).build(Problem(dataset))
        retrainer = Retrainer(learner, dataset, Snippets.cut(dataset.episode_ends, 50), ExternalScorer(config.command))
        return retrainer.retrain([Trial(mask, ("a trial",), (10, 11, 12)) for mask in masks])

    return retrain


def runs():
    return sorted(Path("results/study.runs").glob("run-*"))


def calls():
    return Path("calls").read_text().split()


def test_the_documented_script_trains_on_its_subset_alone(study):
    shutil.copy(EXAMPLES / "train.py", ".")
    train = "{python} train.py --data {data} --seed {seed} --out {out} --episodes {episodes}"
    records = study(GOOD, BAD, train=f"{train} --episode-seed {{episode_seed}} --scores {{scores}}", episodes=2)
    assert records.returns[0].tolist() == [gym.spec("CartPole-v1").max_episode_steps] * 2
    assert records.scores[1] < 12
    assert records.agreement.shape == (2, 0)
    assert [(run / "out/weights.npy").exists() and not list(run.glob("data*")) for run in runs()] == [True, True]


def test_arguments_stay_whole_and_the_command_gets_its_own_environment(study):
    records = study(BAD, **SEPARATE, environment={"GREETING": "a b"}, resources={"threads": 3})
    out, episodes, seed, demos, *variables = (runs()[0] / "out/arguments").read_text().splitlines()
    assert (Path(out), Path(demos)) == (runs()[0].absolute() / "out", Path("demos.npz").absolute())
    assert (episodes, seed.isdigit(), variables) == ("--list=[3,4,5]", True, ["a b", "3"])
    assert records.returns.tolist() == [[1, 2, 3]]


def test_a_failed_run_keeps_its_log_and_starts_again_in_an_empty_folder(study):
    Path("train.sh.fail").touch()
    assert study(GOOD, **SEPARATE).succeeded.all()
    assert "no disk" in (runs()[0] / "attempt-1/train.log").read_text()
    assert "half" not in (runs()[0] / "out/found").read_text()


def test_training_is_repeated_only_when_its_own_code_changes(study):
    Path("evaluate.sh.fail1").touch(), Path("evaluate.sh.fail2").touch()
    with pytest.raises(InputError, match=r"command\.evaluate exited with status 3.*evaluate\.log, which ends: no disk"):
        study(GOOD, **SEPARATE)
    study(GOOD, **SEPARATE), study(GOOD, **SEPARATE)
    assert calls() == ["train.sh", *["evaluate.sh"] * 3]
    Path("evaluate.sh").write_text('echo "[true, false, 0.5]" > "$3"')
    assert study(GOOD, **SEPARATE).returns.tolist() == [[1, 0, 0.5]]
    assert calls().count("train.sh") == 1
    Path("train.sh").write_text(Path("train.sh").read_text() + "true\n")
    study(GOOD, **SEPARATE)
    assert calls().count("train.sh") == len(runs()) == 2


@pytest.mark.parametrize(
    ("script", "message"),
    [("true", "wrote no file"), ('echo 1 > "$3"', "1 scores for 3 episodes"), ('echo a b c > "$3"', "other than num")],
)
def test_scores_that_cannot_be_used_are_named(study, script, message):
    Path("evaluate.sh").write_text(script)
    with pytest.raises(InputError, match=message):
        study(GOOD, **SEPARATE)


def test_by_hand_the_subset_is_written_and_the_filled_table_gives_the_scores(study):
    by_hand = {"evaluate": "hand", "settings": {"max_retrains": 6}}
    with pytest.raises(AwaitingScoresError, match=r"scores\.csv"):
        study(BAD, **by_hand)
    np.testing.assert_array_equal(np.load(runs()[0] / "data.npz")["obs"], np.load("demos.npz")["obs"][150:])
    table = Path("results/study.runs/scores.csv")
    table.write_text(table.read_text().replace(",\n", ",1\n", 1).replace(",\n", ",0\n"))
    assert study(BAD, **by_hand).returns.tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("arguments", ["{python} tool/train.py", "{python} -m tool.train"])
def test_a_scripts_own_imports_and_settings_count_as_its_code(tmp_path, arguments):
    (tmp_path / "tool").mkdir()
    files = {"tool/train.py": "import numpy, model\nfrom tool import model", "tool/model.py": "", "small.yaml": ""}
    for name, text in (files | {"tool/__init__.py": "", "unused.py": "", "train.log": ""}).items():
        (tmp_path / name).write_text(text)
    train = f"{arguments} --config=small.yaml train.log {{data}} {{seed}} {{scores}}"
    found = recipe("command", Config(command={"train": train, "folder": str(tmp_path)}), images=False).user_files
    assert {str(path.relative_to(tmp_path)) for path in found} - {"tool/__init__.py"} == set(files)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ({}, r"command\.train: is missing"),
        ({"train": "true {seed} {scores}"}, "which demonstrations"),
        ({"train": "true {data} {scores}"}, "pass {seed}"),
        ({"train": "true {data} {seed}"}, "pass {scores}"),
        ({"train": "true {dataset} {seed} {scores}"}, "{dataset} is unknown"),
        ({"train": "true {data} {seed} > {scores}"}, "no shell"),
        ({"train": "A=1 true {data} {seed} {scores}"}, r"set A under command\.environment"),
        ({"train": "true 'x {data} {seed} {scores}"}, "closing quotation"),
        ({"train": "no-such-program {data} {seed} {scores}"}, "not a program"),
        ({"train": "true {episode_list} {seed} {scores}"}, "snippet: episode"),
        ({"evaluate": "hand"}, "max_retrains"),
    ],
)
def test_a_command_that_cannot_work_is_refused_before_any_run(command, message):
    with pytest.raises((InputError, ValidationError), match=message):
        recipe("command", Config(command=command), images=False)


def test_the_lerobot_example_turns_its_report_into_scores(tmp_path):
    tasks = [{"metrics": {"successes": each}} for each in ([True, False, True], [True, False, False])]
    (tmp_path / "eval_info.json").write_text(json.dumps({"per_task": tasks}))
    (tmp_path / "lerobot-eval").symlink_to(shutil.which("true"))
    command = [sys.executable, EXAMPLES / "lerobot_scores.py", tmp_path / "scores.txt", tmp_path]
    subprocess.run(command, check=True, env=os.environ | {"PATH": str(tmp_path)})
    assert json.loads((tmp_path / "scores.txt").read_text()) == [1, 0, 0.5]
