import argparse
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest

from r2rise.cli import audit as command
from r2rise.errors import InputError
from r2rise.faults.run import audit
from r2rise.report.write import write_audit_report

YARDSTICK = Path(__file__).parents[3] / "shared/yardstick/robot-faults"


def episodes_of(takes, **more):
    return [
        {"observations": {"joints": state, **{name: each[i] for name, each in more.items()}}, "actions": actions}
        for i, (state, actions) in enumerate(takes)
    ]


def flagged(result):
    return {fault.episode for fault in result.flagged}


def saved(path, takes):
    state, actions = map(np.concatenate, zip(*takes, strict=True))
    np.savez(path, obs=state, actions=actions, episode_ends=np.cumsum([len(each) for each, _ in takes]))
    return path


def test_each_kind_of_fault_gets_its_frames_and_its_reason():
    takes, truth = planted.with_faults(planted.arm(60, seed=10), 30, 2, seed=10)
    result = audit(episodes_of(takes))
    assert flagged(result) == set(truth)
    kinds = {"lost_frames": "jump", "spike": "jump", "miscalibrated": "mismatch"}
    for episode, fault in truth.items():
        found = max((each for each in result.flagged if each.episode == episode), key=lambda each: each.suspicion)
        assert found.kind == kinds.get(fault.kind, fault.kind)
        assert abs(found.start - fault.start) <= 30 and abs(found.stop - fault.stop) <= 30, (fault, found)


@pytest.mark.parametrize(
    ("takes", "second"),
    [
        (lambda: planted.arm(60, fps=10, actions="step", seed=11), 10),
        (lambda: planted.arm(60, fps=20, actions="speed", seed=12), 20),
        (lambda: planted.rover(60, seed=13), 15),
    ],
    ids=["steps", "speeds", "keys"],
)
def test_faults_rank_first_under_any_convention_of_actions(takes, second):
    takes, truth = planted.with_faults(
        takes(), second, 1, seed=1, kinds=("lag", "frozen", "pause", "redo", "unfinished")
    )
    result = audit(episodes_of(takes))
    assert set(result.episodes.episode[:5]) == set(truth) <= flagged(result)
    assert len(flagged(result)) <= 6
    assert result.predicted.shape == result.dataset.actions.shape


def test_clean_tasks_are_not_each_others_outliers_and_a_fault_in_the_small_one_is_found():
    takes = planted.arm(40, fps=15, seed=14) + planted.arm(12, fps=15, task=1, seed=14)
    assert flagged(audit(episodes_of(takes))) == set()
    takes[45], _ = planted.Planter(takes, 15).plant("unfinished", takes[45], 0.7)
    assert flagged(audit(episodes_of(takes))) == {45}


def test_a_task_label_excuses_even_a_few_episodes():
    takes = planted.arm(24, fps=15, seed=23) + planted.arm(6, fps=15, task=1) + planted.arm(1, fps=15, task=2)
    labels = ["pick"] * 24 + ["pour"] * 6 + ["wipe"]
    result = audit([each | {"task": label} for each, label in zip(episodes_of(takes), labels, strict=True)])
    assert flagged(result) == set()
    assert "only their recording was checked" in result.notes[0]


def test_one_episode_of_another_task_is_off_course():
    result = audit(episodes_of(planted.arm(30, fps=15, seed=22) + planted.arm(1, fps=15, task=2)))
    assert [(fault.episode, fault.kind) for fault in result.flagged] == [(30, "off course")]


def test_the_units_and_offsets_of_each_dimension_change_nothing():
    takes, truth = planted.with_faults(planted.arm(30, fps=15, seed=15), 15, 1, kinds=("noise", "lag", "pause"))
    units = np.float32([1000, 0.01, -57.3, 1, 1, 4096, 100])
    result = audit(episodes_of([(state * units + units, actions * units[::-1]) for state, actions in takes]))
    assert flagged(result) == set(truth)
    error = np.abs(result.predicted - result.dataset.actions)[:, :5] / result.dataset.actions.std(axis=0)[:5]
    assert np.median(error) < 0.05


def test_the_lag_is_told_in_frames():
    takes = planted.arm(20, fps=15, seed=16)
    for episode, shift in ((3, 4), (9, -2)):
        state, actions = takes[episode]
        takes[episode] = state, actions[np.clip(np.arange(len(state)) - shift, 0, len(state) - 1)]
    reasons = audit(episodes_of(takes)).episodes.set_index("episode").reason
    assert reasons[3].endswith("4 frames late") and reasons[9].endswith("2 frames early")


def test_missing_values_copies_and_wild_readings_are_flagged_and_hide_nothing(tmp_path):
    takes, truth = planted.with_faults(planted.arm(25, fps=15, seed=17), 15, 1, kinds=("noise",))
    takes += [takes[min(set(range(25)) - set(truth))], *planted.arm(2, fps=15, seed=18)]
    takes[26][0][40:44, 1], takes[27][1][50, 2] = np.nan, 1e30
    result = audit(episodes_of(takes))
    assert flagged(result) == {*truth, 25, 26, 27}
    assert [fault.kind for fault in result.flagged[-3:]] == ["copy", "missing", "jump"]
    assert np.isfinite(result.predicted).all()
    write_audit_report(tmp_path / "report.html", result)
    assert "missing values" in (tmp_path / "report.html").read_text()


def test_an_angle_that_wraps_round_is_not_a_jump():
    takes = planted.arm(30, fps=15, seed=19)
    edge = np.quantile([state[:, 0].max() for state, _ in takes], 0.9)
    for part in (part for take in takes for part in take):
        part[:, 0] = (part[:, 0] - edge) % (2 * np.pi)
    result = audit(episodes_of(takes))
    assert flagged(result) == set()
    assert np.median(np.abs(result.predicted - result.dataset.actions)[:, 0]) < 0.05


def filmed(state, seed, rng):
    """A bright hand that follows two joints, before a background of the camera's own."""
    background = np.random.default_rng(seed).uniform(30, 150, (4, 4, 3)).repeat(6, axis=0).repeat(8, axis=1)
    rows, columns = np.indices((24, 32))
    apart = (rows - 12 - 8 * state[:, seed, None, None]) ** 2 + (columns - 16 - 10 * state[:, 2, None, None]) ** 2
    pictures = background * rng.uniform(0.85, 1.15) + 80 * np.exp(-apart / 8)[..., None]
    return (pictures + rng.normal(0, 0.4, pictures.shape)).clip(0, 255).astype(np.uint8)


def test_black_frozen_and_swapped_cameras():
    takes, rng = planted.arm(20, fps=10, seed=20), np.random.default_rng(0)
    top, wrist = ([filmed(state, seed, rng) for state, _ in takes] for seed in (0, 1))
    top[2][:], wrist[5][30:50], wrist[7][25:55] = 0, 3, wrist[7][25]
    top[11], wrist[11] = wrist[11], top[11]
    episodes = episodes_of(takes, top=top, wrist=wrist)
    found = {fault.episode: fault for fault in audit(episodes).flagged}
    assert {episode: fault.kind for episode, fault in found.items()} == {
        2: "blank camera",
        5: "blank camera",
        7: "frozen camera",
        11: "swapped cameras",
    }
    assert (found[5].start, found[5].stop, found[5].reason) == (30, 50, "a black camera: wrist shows nothing")
    assert abs(found[7].start - 25) <= 5 and abs(found[7].stop - 55) <= 5
    assert flagged(audit(episodes, cameras=False)) == set()
    blind = [each | {"observations": {"top": pictures}} for each, pictures in zip(episodes, top, strict=True)]
    assert 2 in flagged(audit(blind))


def test_a_robot_that_never_moves_and_episodes_of_one_frame_do_not_break_it():
    rng = np.random.default_rng(0)
    still = [(np.ones((length, 2)), np.zeros((length, 2))) for length in (30, 31, 32, 33, 34)]
    single = [(rng.normal(size=(1, 2)), rng.normal(size=(1, 2))) for _ in range(6)]
    for takes in (still, single):
        assert np.isfinite(audit(episodes_of(takes)).episodes.suspicion).all()
    with pytest.raises(InputError, match="needs 5, and there are 4"):
        audit(episodes_of(still[:4]))


def run_command(*arguments):
    command.add_arguments(parser := argparse.ArgumentParser())
    command.run(parser.parse_args(list(map(str, arguments))))


def test_the_command_writes_its_tables_and_keeps_what_a_user_wrote(tmp_path, capsys):
    takes, truth = planted.with_faults(planted.arm(20, fps=15, seed=21), 15, 1, kinds=("pause",))
    file, folder = saved(tmp_path / "my arm.npz", takes), tmp_path / "results/my arm/audit"
    before = file.read_bytes()
    run_command(file, "--directory", tmp_path)
    assert "1 of 20 episodes flagged" in (output := capsys.readouterr().out) and "not helpfulness" in output
    first = (folder / "episodes.csv").read_text()
    table, keep = pd.read_csv(folder / "episodes.csv"), pd.read_csv(folder / "keep.csv")
    assert list(table) == ["episode", "suspicion", "flagged", "reason", "start", "stop"]
    assert sorted(table.episode) == list(range(20)) and table.episode[table.flagged == 1].tolist() == list(truth)
    assert (keep.stop - keep.start).sum() == sum(len(state) for state, _ in takes)
    assert keep[keep.keep == 0].iloc[:, :3].values.tolist() == table[["episode", "start", "stop"]][:1].values.tolist()
    assert (folder / "report.html").stat().st_size > 0 and file.read_bytes() == before

    (folder / "keep.csv").write_text("my choices")
    (folder / "notes.txt").write_text("my notes")
    run_command(file, "--directory", tmp_path)
    assert (folder / "episodes.csv").read_text() == first
    assert [file.read_text() for file in folder.glob("*edited*")] == ["my choices"]
    assert (folder / "notes.txt").read_text() == "my notes"
    with pytest.raises(InputError, match="cannot be a folder's name"):
        run_command(file, "--name", "../elsewhere")


@pytest.mark.skipif(not YARDSTICK.exists(), reason="the yardstick is not here")
def test_faults_in_a_real_robots_data(tmp_path, capsys):
    from sklearn.metrics import average_precision_score

    run_command(shutil.copytree(YARDSTICK / "dataset", tmp_path / "g1"), "--directory", tmp_path)
    table = pd.read_csv(tmp_path / "results/g1/audit/episodes.csv")
    faulty = table.episode.isin(pd.read_csv(YARDSTICK / "truth.csv").episode)
    assert average_precision_score(faulty, table.suspicion) >= 0.9
    assert table.flagged[faulty].sum() >= 17 and table.flagged[~faulty].sum() <= 4
    clean = ",".join(map(str, sorted(table.episode[table.flagged == 0])))
    assert f"lerobot-train --dataset.episodes='[{clean}]'" in capsys.readouterr().out
