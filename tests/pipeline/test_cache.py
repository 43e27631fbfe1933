import os
import re
import shutil

import numpy as np
from helpers import R2RISE, Folder, biased_demos

RECORDED = {"demos": None, "record": {"episodes": 10, "planted_share": 0.3}}
TINY_EXPERT = {"steps": 512, "ppo": {"envs": 2, "n_steps": 32, "batch_size": 32}}


def test_more_masks_retrain_only_the_new_ones(folder, tmp_path):
    first = folder.map(masks=100)
    assert set(first.jobs) == {"import_demos", "retrain_masks", "fit_map", "publish"}
    assert first.retrained() == list(range(100))
    assert folder.map().jobs == {}
    assert folder.map(masks=150).retrained() == list(range(100, 150))
    fresh = Folder(tmp_path / "fresh")
    fresh.map(masks=150)
    assert fresh.text() == folder.text()
    assert folder.map(masks=120).retrained() == []
    assert folder.map(seeds=[0, 1], masks=5).retrained() == list(range(5))


def test_another_estimator_retrains_no_random_mask(folder):
    folder.settings["curves"] = {"shares": [20, 80], "repeats": 1}
    folder.run(folder.published("curves.csv"))
    folder.settings["estimator"] = "banzhaf"
    second = folder.run(folder.published("curves.csv"))
    assert (second.retrained("random"), second.retrained("subsets")) == ([], [])
    assert second.retrained("ends") == list(range(12))


def test_a_learner_setting_keeps_the_expert_and_changing_it_back_recomputes_nothing(folder):
    first = folder.map(**RECORDED, expert=TINY_EXPERT, learners=["bc"], bc={"steps": 10})
    assert first.jobs["train_expert"] == first.jobs["record_demos"] == 1
    original = folder.text()
    assert set(folder.map(bc={"steps": 11}).jobs) == {"retrain_masks", "fit_map", "publish"}
    assert folder.text() != original
    assert folder.map(bc={"steps": 10}).jobs == {"publish": 1}
    assert folder.text() == original


def test_demonstrations_count_by_content(folder):
    folder.map()
    original, path = folder.text(), folder.path / "demos.npz"
    shutil.copy(path, folder.path / "moved.npz")
    assert folder.map(demos="moved.npz").jobs == {}
    before = path.stat()
    np.savez(path, **biased_demos(seed=5))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert folder.map(demos="demos.npz").retrained() == list(range(20))
    assert folder.text() != original


def test_editing_the_users_code_invalidates_what_it_computed(folder):
    (folder.path / "mine.py").write_text("from toy import Linear\nclass Model(Linear): pass\n")
    folder.map(learners=["mine:Model"])
    (folder.path / "mine.py").write_text("from toy import Linear\nclass Model(Linear): x = 1\n")
    edited = folder.map()
    assert set(edited.jobs) == {"retrain_masks", "fit_map", "publish"}
    assert re.search(r"is redone:\s+\S+/mine.py\.", edited.output)


def test_a_watched_file_counts_as_code(folder):
    (folder.path / "gains.json").write_text("1")
    folder.map(watch=["gains.json"])
    (folder.path / "gains.json").write_text("2")
    assert folder.map().retrained() == list(range(20))


def test_nothing_is_stale_without_snakemakes_records(folder):
    both = [folder.published(), folder.published("ranking.csv")]
    folder.run(*both)
    covariance = folder.text()
    shutil.rmtree(folder.path / ".snakemake")
    assert folder.run(*both).jobs == {}
    assert folder.map(estimator="rise").jobs == {"fit_map": 1, "publish": 1}
    assert folder.text() != covariance
    assert not (folder.path / both[1]).exists()  # it was not asked for, and was made under the old settings
    shutil.rmtree(folder.path / ".snakemake")
    assert folder.map(estimator="covariance").jobs == {"publish": 1}
    assert folder.text() == covariance


def test_one_core_and_two_give_the_same_numbers(tmp_path):
    texts, shards = [], []
    for cores in (1, 2):
        folder = Folder(tmp_path / str(cores), learners=["bc"], bc={"steps": 200}, masks=50, episodes=200)
        shards.append(folder.run(folder.published(), cores=cores).jobs["retrain_masks"])
        texts.append(folder.text())
    assert shards == [1, 2]
    assert texts[0] == texts[1]


def test_cleaning_says_what_it_will_delete_and_spares_the_current_study(folder):
    old = folder.map().new_shards[0]
    current = folder.map(episodes=3).new_shards[0]
    declined = folder.call([*R2RISE, "cache", "--clean"], input="\n").stdout
    assert old.parent.name in declined
    assert current.parent.name not in declined
    assert old.exists()
    folder.call([*R2RISE, "cache", "--clean"], input="y\n")
    assert (old.exists(), current.exists()) == (False, True)
    assert folder.map().jobs == {}


def test_cleaning_spares_the_first_releases_cache_while_its_results_are_there(folder):
    def clean():
        return folder.call([*R2RISE, "cache", "--clean", "--yes"]).stdout

    results = folder.path / "results"
    record = results / ".cache" / "retrains" / "Reach-random-0123" / "0-8.npz"
    for path in (record, record.with_name("settings.json"), folder.path / folder.published()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"kind": "random"}')
    assert "kept until you delete its results: results/s." in clean()
    (shard,) = folder.run(folder.published(), cores=1).new_shards
    assert "kept until you delete its results: results/s.earlier/1." in clean()
    assert record.exists()
    shutil.rmtree(results / "s.earlier")
    assert "retrain records.\nIts results are gone" in clean()
    assert (record.exists(), shard.exists()) == (False, True)


def test_estimate_counts_the_retrains_still_to_do(folder):
    folder.settings |= {"masks": 1000}
    folder.command()
    output = folder.call([*R2RISE, "estimate", "--configfile", "study.yaml", "--config", "seeds=[0,1]"]).stdout
    assert "2,000 retrains to do" in output
    assert [line.split()[0] for line in output.splitlines()[-3:]] == ["time", "memory", "disk"]
    assert not folder.shards()


def test_estimate_times_a_stand_in_apart_from_its_learner(folder):
    folder.settings |= {"learners": ["toy:Held"], "stand_in": "toy:Linear", "retrain_seconds": 7200}
    folder.settings |= {"curation": {"budget": 40}}
    folder.command()
    output = folder.call([*R2RISE, "estimate", "--configfile", "study.yaml", "--cores", "4"]).stdout
    assert "toy:Held: 7200.00 s a retrain, 12 retrains to do" in output
    assert "time    6.0 h on 4 cores" in output


def test_estimate_and_a_dry_run_take_a_stated_time_without_retraining(folder):
    (folder.path / "slow.py").write_text("class Model:\n    def __init__(self, *_, seed): raise SystemExit('built')\n")
    folder.settings |= {"learners": ["slow:Model"], "masks": 10, "retrain_seconds": 7200}
    assert folder.run("--dry-run").output.endswith(
        "10 retrains to do, at a guess 10.0 h on 2 cores (20.00 core-hours).\n"
    )
    output = folder.call([*R2RISE, "estimate", "--configfile", "study.yaml", "--cores", "4"]).stdout
    assert "time    5.0 h on 4 cores (20.00 core-hours)" in output
