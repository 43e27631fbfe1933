import contextlib
import os
import resource
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from helpers import ROOT, Folder, biased_demos, records, wait_for

from r2rise.attribution.records import read_shard
from r2rise.errors import DamagedCacheError
from r2rise.files import atomic, write_text

WHOLE_PIPELINE = {
    "demos": None,
    "expert": {"steps": 8192, "ppo": {"envs": 8, "n_steps": 64, "n_epochs": 4, "learning_rate": 0.003}},
    "record": {"episodes": 20, "planted_share": 0.3},
    "curation": {"budget": 40},
}
# For each stage, a file that appears once it is under way.
STAGES = {
    "expert": "expert/*/checkpoint.npz",
    "recording": "recorded/*/settings.json",
    "retraining": "retrains/*-random-*/settings.json",
    "curation": "retrains/check-*/settings.json",
    "publishing": "../s/*/*/curated.csv",
}


def test_a_run_killed_in_every_stage_finishes_with_the_same_numbers(tmp_path):
    calm, killed = (Folder(tmp_path / name, **WHOLE_PIPELINE) for name in ("calm", "killed"))
    names = ["importance.csv", "episodes.csv", "curated.csv", "summary.json"]
    targets, cache = [calm.published(name) for name in names], killed.path / "results" / ".cache"
    calm.run(*targets)
    finished = {}
    for stage, sign in STAGES.items():
        process = killed.start(*targets, cores=1)
        wait_for(lambda sign=sign, process=process: any(cache.glob(sign)) or process.poll() is not None)
        os.killpg(process.pid, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL, stage
        if stage == "recording":
            assert "resuming from step" in next(cache.glob("expert/*/log.txt")).read_text()
        outputs = [*cache.glob("retrains/*/[0-9]*.npz"), *cache.glob("*/*/expert.npz"), *cache.glob("*/*/index.npz")]
        finished = {path: path.stat().st_ino for path in outputs} | finished
    killed.run(*targets)
    assert {path: path.stat().st_ino for path in finished} == finished
    assert [killed.text(name) for name in names] == [calm.text(name) for name in names]


@pytest.mark.parametrize(
    ("pattern", "truncate"),
    [("retrains/*/0-*.npz", True), ("retrains/*/0-*.npz", False), ("*/*/state.bin", False), ("*/*/index.npz", True)],
)
def test_a_damaged_cache_file_is_named_and_then_recomputed(folder, tmp_path, pattern, truncate):
    folder.map()
    earlier = folder.text()
    path = next((folder.path / "results" / ".cache").glob(pattern))
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data[:-200] if truncate else data)
    folder.settings["masks"] = 21
    assert f"{path.relative_to(folder.path)} is damaged" in folder.run(folder.published(), fails=True).output
    assert folder.text() == earlier
    redone = set(folder.map().retrained()) - {20}
    assert redone == (set(range(*map(int, path.stem.split("-")))) if "retrains" in pattern else set())
    (clean := Folder(tmp_path / "clean")).map(masks=21)
    assert folder.text() == clean.text()


def test_a_damaged_table_is_never_published(folder):
    folder.map()
    good, cached = folder.text(), next(folder.path.glob("results/.cache/map/*/importance.csv"))
    cached.write_text(good[:-50])
    (folder.path / folder.published()).unlink()
    assert "importance.csv is damaged" in folder.run(folder.published(), fails=True).output
    assert folder.map().jobs == {"fit_map": 1, "publish": 1}
    assert folder.text() == good


def test_no_flipped_bit_changes_a_record_unnoticed(tmp_path):
    path, original = tmp_path / "0-2.npz", records(np.eye(2, 1200), [1, 2])
    original.save(path, first=0, demos="d")
    data = path.read_bytes()
    for place in [*range(2000), *range(len(data) - 1500, len(data))]:
        path.write_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
        with contextlib.suppress(DamagedCacheError):
            np.testing.assert_equal(vars(read_shard(path)[1]), vars(original))


def test_a_write_that_runs_out_of_room_is_an_error_and_leaves_nothing(folder):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    folder.settings |= {"masks": 100, "snippet": 1}
    assert "File too large" in folder.run(folder.published(), fails=True, preexec_fn=small_disk).output
    assert not folder.shards()
    assert not list(folder.path.rglob(".draft*"))
    assert folder.map().retrained() == list(range(100))


def test_a_failed_write_keeps_the_old_file(tmp_path):
    write_text(tmp_path / "file", "old")
    with pytest.raises(OSError, match="full"), atomic(tmp_path / "file") as draft:
        draft.write_text("ne")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_second_run_is_refused_and_the_first_unharmed(folder):
    folder.settings["learners"] = ["toy:Held"]
    (hold := folder.path / "hold").touch()
    first = folder.start(folder.published(), env=os.environ | {"HOLD": str(hold)})
    try:
        wait_for(hold.with_suffix(".reached").exists)
        folder.settings["masks"] = 30
        assert f"another run (process {first.pid}" in folder.run(folder.published(), fails=True).output
    finally:
        hold.unlink()
    assert first.wait(120) == 0
    assert folder.map(masks=20).jobs == {}


@pytest.mark.parametrize(("poison", "cause"), [(8, "cannot digest an 8"), (7, "NaN")])
def test_failed_retrains_are_counted_and_their_cause_found(folder, poison, cause):
    demos = biased_demos()
    demos["obs"][2 * 20 + 6, 1] = poison
    np.savez(folder.path / "demos.npz", **demos)
    folder.settings |= {"learners": ["toy:Fragile"], "masks": 60}
    output = folder.run(folder.published(), folder.published("summary.json")).output
    verdict = folder.summary["map"]
    assert 20 < verdict["failures"]["count"] < 40
    assert verdict["policies"]["high"] < -2  # no failure was counted as a return of 0
    assert cause in verdict["problems"]["failures"]
    assert "episode 2 frame 5" in verdict["problems"]["failures"]
    assert "retrains failed" in " ".join(output.split())


def test_bad_input_stops_before_any_training(folder):
    demos = biased_demos()
    demos["obs"][43] = np.nan
    np.savez(folder.path / "demos.npz", **demos)
    assert folder.run(fails=True).output.count("episode 2: at step 3") == 1
    assert not folder.shards()
    folder.settings["maks"] = 3
    assert folder.run(fails=True).output.endswith("r2rise: error: maks: unknown key. Did you mean masks?\n")


def test_awkward_names_through_plain_snakemake(tmp_path):
    name = """é "x" $HOME 'y' `id` (1)"""
    folder = Folder(tmp_path / name, name=name, demos=f"{name}.npz")
    (folder.path / "demos.npz").rename(folder.path / f"{name}.npz")
    folder.command()
    elsewhere = tmp_path / f"out {name}"
    options = ["--cores", "2", "--configfile", folder.path / "study.yaml", "--directory", elsewhere]
    subprocess.run([sys.executable, "-m", "snakemake", folder.published(), *options], cwd=ROOT, check=True)
    assert len((elsewhere / folder.published()).read_text().splitlines()) == 121


def start_held(folder):
    """A run whose learner waits for as long as the file exists."""
    folder.settings["learners"] = ["toy:Held"]
    (hold := folder.path / "hold").touch()
    process = folder.start(folder.published(), env=os.environ | {"HOLD": str(hold)})
    wait_for(lambda: hold.with_suffix(".reached").exists() or process.poll() is not None)
    return process, hold


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_a_run_whose_learner_hangs_and_all_its_jobs(folder, number):
    process, _ = start_held(folder)
    started = psutil.Process(process.pid).children(recursive=True)
    assert len(started) >= 3
    process.send_signal(number)
    assert process.wait(60) != 0

    def alive(child):
        with contextlib.suppress(psutil.NoSuchProcess):
            return child.is_running() and child.status() != psutil.STATUS_ZOMBIE

    wait_for(lambda: not any(map(alive, started)), 60)
    assert not folder.shards()
    assert "error" not in (folder.path / "output.txt").read_text().lower()


def test_code_edited_during_a_run_is_not_stored_under_the_old_hash(folder):
    process, hold = start_held(folder)
    with (folder.path / "toy.py").open("a") as code:
        code.write("Linear.edited = True\n")
    hold.unlink()
    assert process.wait(120) == 1
    assert (folder.path / "output.txt").read_text().count("toy.py was edited during the run") == 1
    assert not folder.shards()


@pytest.mark.parametrize(
    ("code", "setting", "cause"),
    [
        ("class M(Linear):\n    def fit(self, *_): sys.exit('no licence')", {"learners": ["mine:M"]}, "no licence"),
        ("def score(episode): return float('nan')", {"metric": "mine:score"}, "metric"),
    ],
)
def test_a_failure_gets_its_true_cause_once_and_is_not_cached(folder, code, setting, cause):
    (folder.path / "mine.py").write_text(f"import sys\nfrom toy import Linear\n{code}\n")
    folder.settings |= setting
    output = folder.run(folder.published(), fails=True).output
    (error,) = (line for line in output.splitlines() if "error" in line.lower())
    assert cause in error
    assert "Exception" not in output
    assert not folder.shards()


def test_a_folder_that_cannot_be_written_is_named(folder):
    # No permission stops root, so the test takes that power away.
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = folder.command(folder.published())
    folder.path.chmod(0o555)
    output = folder.call([*unprivileged, *command]).stdout
    folder.path.chmod(0o755)
    assert (
        output
        == f"r2rise: error: {folder.path}/results: Permission denied. Change its permissions, or use another folder.\n"
    )


def test_the_users_own_default_folders_are_not_taken_for_a_profile(folder):
    (folder.path / "default").mkdir()
    (folder.path / "profiles" / "default").mkdir(parents=True)
    (folder.path / "profiles" / "default" / "config.yaml").write_text("no-such-option: true")
    assert folder.run("--dry-run").jobs["fit_map"] == 1
