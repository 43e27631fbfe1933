import re

import h5py
import numpy as np
import pytest
from data_files import Flat, build, save_hdf5, save_npz

from r2rise.data import groups
from r2rise.errors import InputError

F = Flat((5, 6, 7, 8))
WHO = ["ann", "bo", "ann", "cy"]


@pytest.fixture
def robomimic(tmp_path):
    arrays = {
        f"data/demo_{i}/{key}": v
        for i, e in enumerate(F.episodes)
        for key, v in zip(("obs", "actions"), e, strict=True)
    }
    masks = {"ann": [0, 2], "bo": [1], "cy": [3], "train": [0, 1, 2], "ann_valid": [2]}
    arrays |= {f"mask/{key}": np.array([f"demo_{i}" for i in members], "S") for key, members in masks.items()}
    with h5py.File(save_hdf5(tmp_path / "d.h5", arrays), "r+") as file:
        for i, name in enumerate(WHO):
            file[f"data/demo_{i}"].attrs["operator"] = name
    return tmp_path / "d.h5"


def test_groups_come_from_a_column(tmp_path):
    F.table().assign(operator=np.array(WHO)[F.episode]).to_csv(tmp_path / "d.csv")
    episodes = [{"obs": o, "actions": a, "operator": who} for (o, a), who in zip(F.episodes, WHO, strict=True)]
    for demos in (tmp_path / "d.csv", save_npz(tmp_path / "d.npz", F.good | {"operator": WHO}), episodes):
        assert build(tmp_path, demos, groups="operator").groups.tolist() == WHO
    assert build(tmp_path, F.good).groups is None


@pytest.mark.parametrize("setting", ["operator", "mask", ["ann", "bo", "cy"], WHO])
def test_groups_come_from_robomimic(tmp_path, robomimic, setting):
    assert build(tmp_path, robomimic, groups=setting).groups.tolist() == WHO


def test_groups_come_from_files(tmp_path):
    paths = [save_npz(tmp_path / f"{name}.npz", F.good) for name in "abc"]
    assert (
        build(tmp_path, paths, groups=["old", "new", "old"]).groups.tolist()
        == np.repeat(["old", "new", "old"], 4).tolist()
    )
    assert build(tmp_path, paths, groups="file").groups[4] == "b.npz"


def test_groups_come_from_a_spreadsheet(tmp_path):
    (path := tmp_path / "who.csv").write_text(
        "\ufeffWho recorded what;\n;\nEpisode;Operator\n3;cy\n0; ann\n\n1;bo\n2,0;ann\n"
    )
    assert build(tmp_path, F.good, groups=str(path)).groups.tolist() == WHO
    before = groups.fingerprint(str(path))
    path.write_text("episode,group\n1,a\n2,b\n3,a\n4,b\n")
    assert groups.fingerprint(str(path)) != before
    with pytest.raises(InputError, match="line 5: there is no episode 4"):
        _ = build(tmp_path, F.good, groups=str(path)).groups


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("operater", "have the labels operator"),
        (["ann", "train"], "episode 0 is in the masks ann and train"),
        (["a", "b"], "it lists 2 labels"),
        (["a"] * 4, "nothing to compare"),
    ],
)
def test_groups_that_do_not_fit_are_refused(tmp_path, robomimic, setting, message):
    with pytest.raises(InputError, match=re.escape(message)):
        _ = build(tmp_path, robomimic, groups=setting).groups
