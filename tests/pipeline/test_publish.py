import shutil

import numpy as np
import pytest
from helpers import R2RISE, biased_demos

from r2rise.pipeline.publish import Edition, Origin, edited, publish


@pytest.fixture
def edition(tmp_path):
    def edition(version, names=("env/bc/curated.csv", "env/bc/curated-imitation"), data="first", made=True):
        """Each file holds its version."""
        sources = {name: tmp_path / "cache" / "stage" / version / name.split("/")[-1] for name in names}
        for source in sources.values() if made else ():
            file = source if source.suffix else source / "data.arrow"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(version)
        return Edition(sources, {names[0].split("/")[0]: Origin(data=data, uses=[version])})

    return edition


def contents(folder):
    return {path.name: path.read_text() for path in folder.rglob("[!.]*") if path.is_file()}


def test_untouched_results_are_simply_replaced(tmp_path, edition):
    assert publish(tmp_path / "s", edition("one")) == publish(tmp_path / "s", edition("two")) == []
    assert contents(tmp_path / "s") == {"curated.csv": "two", "data.arrow": "two"}
    assert not (tmp_path / "s.earlier").exists()


def test_what_a_user_wrote_stays_until_it_is_outdated_and_is_then_moved_aside(tmp_path, edition):
    publish(study := tmp_path / "s", edition("one"))
    (study / "env/bc/curated.csv").write_text("mine")
    (study / "env/bc/curated-imitation/notes.txt").write_text("notes")
    (study / "env/bc/plot.py").write_text("script")
    before = contents(study)
    publish(study, edition("one"))
    assert contents(study) == before
    assert [path.name for path in edited(study)] == ["curated.csv", "curated-imitation"]
    (note,) = publish(study, edition("two"))
    assert str(tmp_path / "s.earlier" / "1") in note
    assert contents(study) == {"curated.csv": "two", "data.arrow": "two", "plot.py": "script"}
    assert contents(tmp_path / "s.earlier") == {"curated.csv": "mine", "data.arrow": "one", "notes.txt": "notes"}


def test_a_file_that_r2rise_did_not_write_is_the_users(tmp_path, edition):
    (tmp_path / "s/env/bc").mkdir(parents=True)
    (tmp_path / "s/env/bc/curated.csv").write_text("mine")
    publish(tmp_path / "s", edition("one"))
    assert contents(tmp_path / "s.earlier") == {"curated.csv": "mine"}


def test_a_table_that_the_study_no_longer_makes_does_not_look_current(tmp_path, edition):
    publish(tmp_path / "s", edition("one", ["env/bc/curves.csv", "env/bc/importance.csv"]))
    publish(tmp_path / "s", edition("two", ["env/bc/importance.csv"]))
    assert contents(tmp_path / "s") == {"importance.csv": "two"}
    assert contents(tmp_path / "s.earlier") == {"curves.csv": "one"}


def test_early_results_never_displace_earlier_ones(tmp_path, edition):
    publish(tmp_path / "s", edition("one"), only_adding=True)
    publish(tmp_path / "s", edition("two"), only_adding=True)
    assert set(contents(tmp_path / "s").values()) == {"one"}


def test_a_failed_copy_changes_nothing(tmp_path, edition, monkeypatch):
    def full(*_):
        raise OSError("full")

    publish(tmp_path / "s", edition("one"))
    monkeypatch.setattr(shutil, "copytree", full)
    with pytest.raises(OSError, match="full"):
        publish(tmp_path / "s", edition("two"))
    assert set(contents(tmp_path / "s").values()) == {"one"}
    assert not list(tmp_path.rglob(".draft*"))


def test_another_environment_leaves_the_first_ones_folder_alone(tmp_path, edition):
    publish(tmp_path / "s", edition("one", ["a/bc/curves.csv", "report.html"]))
    publish(tmp_path / "s", edition("two", ["b/bc/importance.csv", "report.html"]))
    assert contents(tmp_path / "s") == {"curves.csv": "one", "importance.csv": "two", "report.html": "two"}
    assert contents(tmp_path / "s.earlier") == {"report.html": "one"}


def test_neither_a_refused_dataset_nor_a_second_one_loses_the_first_ones_results(folder):
    shards = folder.map().new_shards
    first = folder.text()
    np.savez(folder.path / "refused.npz", **biased_demos() | {"obs": np.zeros((600, 5))})
    folder.settings["demos"] = "refused.npz"
    folder.run(fails=True)
    assert folder.text() == first
    folder.call([*R2RISE, "cache", "--clean", "--yes"])
    np.savez(folder.path / "second.npz", **biased_demos(seed=5))
    assert "The results for the earlier dataset have moved to" in folder.map(demos="second.npz").output
    (moved,) = folder.path.glob("results/s.earlier/1/*/*/importance.csv")
    assert moved.read_text() == first != folder.text()
    folder.call([*R2RISE, "cache", "--clean", "--yes"])
    assert all(shard.exists() for shard in shards)
    shutil.rmtree(folder.path / "results" / "s.earlier")
    folder.call([*R2RISE, "cache", "--clean", "--yes"])
    assert not any(shard.exists() for shard in shards)
