"""r2rise export."""

import argparse
import json
import re

import numpy as np
import pytest
from data_files import Flat, assert_holds, build, save_npz

from r2rise.cli import export
from r2rise.errors import InputError

F = Flat((10, 6, 8))
CURATED = "episode,start,stop,keep\n0,0,4,1\n0,4,7,0\n0,7,10,1\n1,0,6,0\n2,0,8,1\n"
KEEP = np.repeat([True, False, True, False, True], [4, 3, 3, 6, 8])


def run(folder, listing, *options, arrays=F.good):
    (folder / "list.csv").write_text(listing, encoding="utf-8", newline="")
    export.add_arguments(parser := argparse.ArgumentParser())
    paths = (save_npz(folder / "demos.npz", arrays), folder / "list.csv", folder / "out")
    export.run(parser.parse_args([*map(str, paths), *options]))
    return folder / "out"


@pytest.mark.parametrize(
    "listing",
    [
        CURATED,
        "\ufeffsep=;\r\nKept frames;;;\r\n;;;\r\n"
        + CURATED.title().replace(",", ";").replace("\n", "\r\n")
        + ";;;\r\n",
        CURATED.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n").replace(",", "\t"),
        'keep,note,episode,start,stop\n1,,2,0,8\nno,"slow, and shaky",1,0,6\n1,,0,7,10\n0,,0,4.0,7\n1,,0,0,4\n',
        "episode,suspicion,flagged,reason,start,stop\n0,3.5,1,a pause,4,7\n1,0.5,1,,0,0\n2,0.2,0,,0,0\n",
        "episode,start,stop,suspicion,kind,reason\n0,4,6,2,pause,x\n0,5,7,2,redo,y\n1,0,6,2,noise,z\n",
    ],
)
@pytest.mark.parametrize("kind", ["source", "npz"])
def test_a_list_gives_its_frames(tmp_path, listing, kind):
    assert_holds(build(tmp_path, run(tmp_path, listing, "--format", kind)), F, KEEP, [4, 3, 8])


def test_a_mask_or_episodes_in_place_of_pieces(tmp_path, capsys):
    with np.load(out := run(tmp_path, CURATED, "--format", "mask")) as mask:
        assert (mask["keep"].tolist(), mask["episode_ends"].tolist()) == (KEEP.tolist(), [10, 16, 24])
    out.unlink()
    assert json.loads((run(tmp_path, CURATED, "--format", "episodes") / "episodes.json").read_text()) == [0, 2]
    assert "[0,2]" in capsys.readouterr().out


def test_the_list_supplies_the_step_limit_that_the_file_lacks(tmp_path):
    even = Flat((8, 8, 8))
    listing = "episode,start,stop,keep\n0,0,8,1\n1,0,8,0\n2,0,8,1\n"
    out = run(tmp_path, listing, arrays=even.core | {"terminals": np.zeros(24, bool)})
    assert_holds(build(tmp_path, out), even, even.episode != 1, [8, 8])


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        (CURATED.replace("0,4,7,0\n", ""), "no line covers frame 4 of episode 0"),
        (CURATED + "3,0,5,1\n", "line 7: the dataset's last episode is 2"),
        (CURATED.replace("1,0,6", "1,0,7"), "line 5: stop is past the episode's end"),
        (CURATED + "0,3,5,1\n", "line 7: an earlier line says the opposite"),
        (CURATED.replace("0,4,7,0", "0,4,7,"), "line 3: keep must be a whole number"),
        (CURATED.replace("0,4,7,0", "0,4,7,maybe"), "line 3: keep is 'maybe'"),
        (CURATED.replace(",1\n", ",0\n"), "no frame is kept"),
        ("rank,episode,frames\n1,0,10\n", "It needs episode, start, stop and keep"),
    ],
)
def test_a_list_that_does_not_fit_writes_nothing(tmp_path, listing, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run(tmp_path, listing)
    assert {path.name for path in tmp_path.iterdir()} == {"demos.npz", "list.csv"}


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(InputError, match="never overwrites"):
        run(tmp_path, CURATED)
    assert (tmp_path / "out").read_text() == "mine"
