import numpy as np
import pytest

from r2rise.errors import InputError
from r2rise.scoring.external_table import AwaitingScoresError, entered_digest, scores_by_hand

CLEAN = "run,episode,seed,score\nrun-a,1,7,0.5\nrun-a,2,8,-1234.5\nrun-a,3,9,1\n"
SAVED = {
    "Excel's UTF-8": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "German": "sep=;\nrun;episode;seed;score\nrun-a;1;7;0,5\nrun-a;2;8;-1234,5\nrun-a;3;9;1\n",
    "tabs": "run\tepisode\tscore\nrun-a\t1\t0,50\nrun-a\t2\t\N{MINUS SIGN}1234,5\nrun-a\t3\tTRUE\n",
    "formatted": 'run,episode,seed,score\nrun-a,1.0,7E+00,"0,5"\nrun-a,2.0,8E+00,"-1234,50"\nrun-a,3.0,9E+00,1\n',
    "sorted and annotated": "Tuesday,,,\n,,,\n Score ,Run,Episode,Notes\nyes,RUN-A,3,\n,,,\n"
    '-1234.5, run-a ,2,"fell,\nthen stopped"\n5E-01,run-a,1,\n-411,Total,,\n',
}


def ask(folder, run, episodes=2):
    with pytest.raises(AwaitingScoresError) as awaiting:
        scores_by_hand(folder, run, range(7, 7 + episodes))
    return str(awaiting.value)


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_as_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "scores.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(scores_by_hand(tmp_path, "run-a", range(3)), [0.5, -1234.5, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.5", "0,5"), "line 2 has more cells"),
        (CLEAN.replace("0.5", '"1,250"'), "decimals or thousands"),
        (CLEAN.replace("0.5", "05-Jan"), "line 2: score is '05-Jan'"),
        (CLEAN.replace("0.5", "inf"), "one finite score"),
        (CLEAN.replace("a,2", "a,"), "line 3 needs its episode"),
        (CLEAN.replace("a,2", "a,1"), "episode 1 of run-a has two scores"),
        (CLEAN.replace("score", "result"), "no column called score"),
        (CLEAN.encode("utf-16").decode("latin-1"), "UTF-8"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, message):
    (tmp_path / "scores.csv").write_bytes(text.encode("latin-1"))
    with pytest.raises(InputError, match=message):
        entered_digest(tmp_path)


def test_runs_take_turns_in_one_table_and_a_touched_table_is_never_written(tmp_path):
    table, nothing = tmp_path / "scores.csv", entered_digest(tmp_path)
    assert ask(tmp_path, "run-b") == ask(tmp_path, "run-a") == ask(tmp_path, "run-b")
    assert table.read_text() == "run,episode,seed,score\nrun-a,1,7,\nrun-b,1,7,\nrun-a,2,8,\nrun-b,2,8,\n"
    assert entered_digest(tmp_path) == nothing

    table.write_text(half := "run,episode,seed,score\nrun-a,1,7,0\nrun-b,1,7,1\nrun-a,2,8,1\nrun-b,2,8,\n")
    assert scores_by_hand(tmp_path, "run-a", range(7, 9)).tolist() == [0, 1]
    assert "scores.csv" in ask(tmp_path, "run-b")
    assert "scores-2.csv" in ask(tmp_path, "run-c")
    assert table.read_text() == half
    before = entered_digest(tmp_path)
    table.write_text(half.replace("7,0", "7,1"))
    assert len({nothing, before, entered_digest(tmp_path)}) == 3
