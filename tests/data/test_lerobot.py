import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import lerobot_sets as sets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lerobot_sets import CAMERA, LENGTHS, make, spelt, state_of

from r2rise.config.data import DataSettings
from r2rise.data.build import build_dataset
from r2rise.data.formats import fingerprint, open_dataset
from r2rise.data.formats.lerobot import hub, video
from r2rise.data.recording import Piece
from r2rise.errors import InputError

G1 = Path(__file__).parents[3] / "shared/samples/lerobot-g1"
STATES = np.concatenate([state_of(episode) for episode in range(3)])
CODES = [64 * episode + frame for episode in range(3) for frame in range(LENGTHS[episode])]
VERSIONS = pytest.mark.parametrize("version", ["v2.1", "v3.0"])


def built(root, **settings):
    return build_dataset(root, root.with_name(f"{root.name}-built"), DataSettings(**settings))


def assert_whole(dataset):
    np.testing.assert_array_equal(dataset.state, STATES)
    np.testing.assert_array_equal(dataset.actions, -STATES[:, :2])
    assert dataset.episode_lengths.tolist() == list(LENGTHS)
    assert dataset.labels["task"].tolist() == list(sets.TASKS)
    assert spelt(dataset.cameras[CAMERA](np.arange(len(dataset)))) == CODES


@VERSIONS
@pytest.mark.parametrize("pictures", ["video", "image"])
def test_every_frame_is_read_with_its_own_picture(tmp_path, version, pictures):
    dataset = built(make(tmp_path / "set", version, pictures))
    assert_whole(dataset)
    assert (dataset.fps, dataset.state_names, dataset.action_names) == (10, ["hip", "knee", "toe"], ["hip", "knee"])
    assert dataset.labels["operator"].tolist() == ["Ann", "Bo", "Ann"]
    assert dataset.rewards[39:42].tolist() == [39, 0, 1]
    chosen = np.array([97, 3, 38, 41, 64, 20])
    small = dataset.cameras[CAMERA](chosen, 32)
    assert (small.shape, spelt(small)) == ((6, 24, 32, 3), [CODES[frame] for frame in chosen])


def renamed(rows):
    return {{"observation.state": "state", "action": "actions"}.get(name, name): rows[name] for name in rows}


def split_actions(rows):
    hip, knee = np.array(rows.pop("action").to_pylist(), np.float32).T
    return rows | {"action.hip": hip, "action.knee": knee}


def channels_first(info):
    info["features"][CAMERA] |= {"shape": [3, 48, 64], "names": ["channel", "height", "width"]}


STRAYS = {
    "other column names": {"change_rows": renamed},
    "actions in parts": {"change_rows": split_actions},
    "no bookkeeping": {"change_rows": lambda r: {k: r[k] for k in ("observation.state", "action", "episode_index")}},
    "doubles": {"change_rows": lambda rows: rows | {"action": pa.array(rows["action"].to_pylist())}},
    "a real clock": {"change_rows": lambda rows: rows | {"timestamp": 1.7e9 + 0.113 * rows["frame_index"]}},
    "rows in reverse": {"change_rows": lambda rows: {name: column[::-1] for name, column in rows.items()}},
    "channels first": {"change_info": channels_first},
    "a wrong video path": {"change_info": lambda info: info.update(video_path="clips/{video_key}/{name}.mp4")},
}


@VERSIONS
@pytest.mark.parametrize("stray", STRAYS)
def test_a_dataset_that_strays_reads_like_a_clean_one_and_is_exported_clean(tmp_path, version, stray):
    assert_whole(built(make(tmp_path / "set", version, **STRAYS[stray])))
    open_dataset(tmp_path / "set").write(tmp_path / "out", [Piece(e, 0, length) for e, length in enumerate(LENGTHS)])
    assert_whole(built(tmp_path / "out"))
    features = json.loads((tmp_path / "out/meta/info.json").read_text())["features"]
    assert set(features) == {CAMERA, *pd.read_parquet(tmp_path / "out/data").columns}
    assert features[CAMERA]["shape"] == [48, 64, 3]


@pytest.mark.parametrize("names", [[["a", "b", "c"]], {"motors": ["a", "b", "c"]}, {"b": 1, "a": 0, "c": 2}])
def test_names_in_any_nesting(tmp_path, names):
    root = make(
        tmp_path / "set", pictures=None, change_info=lambda i: i["features"]["observation.state"].update(names=names)
    )
    assert built(root).state_names == ["a", "b", "c"]


def test_videos_in_another_folder_and_codec(tmp_path):
    root = make(tmp_path / "set", "v2.1")
    shutil.rmtree(root / "videos")
    for episode in range(3):
        sets.save_video(root / f"videos/top/episode_{episode:06d}.mp4", sets.pictures_of(episode), "mpeg4")
    assert_whole(built(root))


def test_episodes_with_gaps_in_their_numbers_keep_them_as_a_label(tmp_path):
    dataset = built(make(tmp_path / "set", "v2.1", change_rows=lambda r: r | {"episode_index": 2 * r["episode_index"]}))
    assert_whole(dataset)
    assert dataset.labels["episode_index"].tolist() == ["0", "2", "4"]


def test_video_is_decoded_only_if_used_and_then_once_at_the_learners_size(tmp_path, monkeypatch):
    reads, read = [], video.VideoCamera.read

    def counted(camera, frames, size=None):
        reads.append((len(frames), size))
        return read(camera, frames, size)

    monkeypatch.setattr(video.VideoCamera, "read", counted)
    root = make(tmp_path / "set")
    assert (built(root).images, reads) == (False, [])
    dataset = built(root, observation_keys=[CAMERA, "observation.state"], image_size=32)
    assert (sum(count for count, _ in reads), {size for _, size in reads}) == (sum(LENGTHS), {(24, 32)})
    assert spelt(dataset.observations(slice(None))["image"].transpose(0, 2, 3, 1)) == CODES


def test_a_dataset_without_its_videos_works_from_its_state(tmp_path, caplog):
    root = make(tmp_path / "set", "v2.1")
    next(root.rglob("episode_000001.mp4")).unlink()
    dataset = built(root)
    np.testing.assert_array_equal(dataset.state, STATES)
    assert spelt(dataset.cameras[CAMERA](np.array([70]))) == [CODES[70]]
    with pytest.raises(InputError, match=r"episode_000001\.mp4 is missing"):
        built(root, observation_keys=[CAMERA])
    open_dataset(root).write(tmp_path / "out", [Piece(1, 0, 25)])
    assert CAMERA not in json.loads((tmp_path / "out/meta/info.json").read_text())["features"]
    assert f"Left out the camera {CAMERA}" in caplog.text
    shutil.rmtree(root / "videos")
    assert built(root).cameras == {}


def test_a_short_video_is_refused_but_one_lost_frame_is_not(tmp_path):
    root = make(tmp_path / "set", "v2.1")
    for episode, lost in ((0, 1), (1, 10)):
        sets.save_video(next(root.rglob(f"episode_00000{episode}.mp4")), sets.pictures_of(episode)[:-lost])
    pictures = built(root).cameras[CAMERA]
    assert spelt(pictures(np.arange(37, 40))) == [37, 38, 38]
    with pytest.raises(InputError, match="ends before its frame"):
        pictures(np.arange(40, 65))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.unlink(), "lists 1 episodes that data/ lacks, from episode 2"),
        (lambda file: file.write_text("version https://git-lfs"), "git lfs pull"),
        (lambda file: shutil.copy(file, file.with_name("file-002.parquet")), "episode 2 has a frame twice"),
        (lambda file: (file.parents[2] / "meta/info.json").write_text('{"codebase_version": "v1.6"}'), "LeRobot v1.6"),
    ],
)
def test_a_damaged_dataset_is_refused_by_its_cause(tmp_path, damage, message):
    damage(make(tmp_path / "set", pictures=None) / "data/chunk-000/file-001.parquet")
    with pytest.raises(InputError, match=message):
        built(tmp_path / "set")


def test_a_video_outside_the_dataset_is_not_opened(tmp_path):
    with pytest.raises(InputError, match="outside the dataset"):
        built(make(tmp_path / "set", change_info=lambda info: info.update(video_path="../{video_key}.mp4")))


@VERSIONS
@pytest.mark.parametrize("pictures", ["video", "image"])
def test_an_export_holds_the_pieces_with_their_pictures_and_true_statistics(tmp_path, version, pictures, caplog):
    root, out = make(tmp_path / "set", version, pictures), tmp_path / "out"
    open_dataset(root).write(out, [Piece(0, 2, 18), Piece(0, 21, 40), Piece(1, 0, 3), Piece(1, 7, 25)])
    kept, dataset, rows = np.r_[2:18, 21:40, 47:65], built(out), pd.read_parquet(out / "data")
    assert "Left out 1 pieces" in caplog.text
    assert dataset.episode_lengths.tolist() == [16, 19, 18]
    assert dataset.labels["operator"].tolist() == ["Ann", "Ann", "Bo"]
    np.testing.assert_array_equal(dataset.state, STATES[kept])
    assert spelt(dataset.cameras[CAMERA](np.arange(53))) == [CODES[frame] for frame in kept]
    assert rows["index"].tolist() == list(range(53))
    np.testing.assert_allclose(rows.timestamp, rows.frame_index / 10, atol=1e-6)
    assert {file.read_bytes() for file in out.rglob("*.mp4")} <= {file.read_bytes() for file in root.rglob("*.mp4")}
    assert pd.read_parquet(out / "meta/tasks.parquet").index.tolist() == list(sets.TASKS[:2])
    stats = json.loads((out / "meta/stats.json").read_text())
    for name, right in {"mean": np.mean, "std": np.std, "min": np.min, "max": np.max, "q50": np.median}.items():
        np.testing.assert_allclose(stats["observation.state"][name], right(STATES[kept], axis=0), rtol=1e-5)
    shown = np.concatenate([sets.pictures_of(episode) for episode in range(3)])[kept] / 255
    for name, right in {"mean": shown.mean(), "std": shown.std()}.items():
        np.testing.assert_allclose(stats[CAMERA][name], np.full((3, 1, 1), right), atol=0.01)


def test_the_fingerprint_follows_rows_and_videos_but_not_the_place(tmp_path):
    root = make(tmp_path / "set")
    prints = [fingerprint(root)]
    assert fingerprint(shutil.copytree(root, tmp_path / "copy", copy_function=shutil.copy)) == prints[0]
    sets.save_video(next(root.rglob("file-001.mp4")), sets.pictures_of(2)[::-1].copy())
    prints.append(fingerprint(root))
    sets.save_table(
        root / "data/chunk-000/file-001.parquet", pa.table(sets.rows_of(2, None) | {"next.reward": np.ones(33)})
    )
    assert len({*prints, fingerprint(root)}) == 3


@pytest.fixture
def local_hub(tmp_path):
    """Serves one dataset, lab/arm, as the Hub's client expects."""
    root, commit = make(tmp_path / "served"), "a" * 40
    files = {file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*") if file.is_file()}
    tree = [
        {"type": "file", "path": name, "size": len(body), "oid": hashlib.sha1(body).hexdigest()}
        for name, body in files.items()
    ]
    pages = {f"/datasets/lab/arm/resolve/{commit}/{name}": body for name, body in files.items()}
    about = {"id": "lab/arm", "sha": commit, "siblings": [{"rfilename": name} for name in files]}
    for page, body in {"": about, "/revision/main": about, f"/tree/{commit}": tree}.items():
        pages[f"/api/datasets/lab/arm{page}"] = json.dumps(body).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            body = pages.get(unquote(urlsplit(self.path).path))
            self.send_response(404 if body is None else 200)
            headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body or b"").hexdigest()}
            for name, value in (headers | {"Content-Length": len(body or b"")}).items():
                self.send_header(name, value)
            self.end_headers()
            return body or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "hub")}
        yield os.environ | settings | {"HF_HUB_OFFLINE": "0", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        server.shutdown()


def test_a_hub_id_is_downloaded_and_a_wrong_one_is_explained(tmp_path, local_hub):
    script = """
from r2rise.data.formats import locate
from r2rise.data.formats.lerobot import hub
print(len(list(hub.download("hf://datasets/lab/arm", videos=False).rglob("*.mp4"))), *locate("lab/arm"), sep="\\n")
locate("lab/leg")
"""
    done = subprocess.run([sys.executable, "-c", script], env=local_hub, cwd=tmp_path, capture_output=True, text=True)
    videos, folder = done.stdout.splitlines()
    assert videos == "0"
    assert_whole(build_dataset(folder, tmp_path / "built"))
    assert "InputError: lab/leg is not a path here, and cannot be fetched from the Hub" in done.stderr


def test_a_mistyped_path_is_not_taken_for_a_hub_id(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    assert not any(map(hub.is_id, ["data/typo", "typo/demos.npz", "a/b/c", "/lab/arm", "./lab/arm", "arm"]))
    assert all(map(hub.is_id, ["lab/arm", "lab/arm@v3.0", "hf://datasets/data/arm"]))


@pytest.mark.skipif(not G1.exists(), reason="the sample is not here")
def test_a_real_robots_dataset(tmp_path):
    dataset = build_dataset(G1, tmp_path)
    assert dataset.episode_lengths.tolist() == [278, 221, 277, 267, 280, 260]
    assert (dataset.state.shape, dataset.action_names[3], dataset.fps) == ((1583, 26), "kLeftElbow", 30)
    pictures = dataset.cameras["observation.images.cam_high"]
    assert pictures(np.array([300])).shape == (1, 480, 640, 3)
    np.testing.assert_array_equal(pictures(np.array([301]), 64)[0], pictures(np.arange(278, 302), 64)[-1])
