"""Every array, dtype and attribute comes back, as the format's own library reads it."""

import shutil

import h5py
import minari
import numpy as np
import pandas as pd
import pytest
import zarr
from data_files import Flat, assert_holds, build, save_npz, save_zarr, target_of
from gymnasium import spaces
from imitation.data import serialize, types
from minari.dataset.minari_storage import MinariStorage

from r2rise.data.build import save_dataset
from r2rise.data.dataset import Dataset
from r2rise.data.export import published_name, write_export
from r2rise.data.inspect import describe
from r2rise.data.store import Episode, read_store
from r2rise.errors import InputError

F = Flat((10, 6, 8))
KEEP = np.repeat([True, False, True, False, True], [4, 3, 3, 6, 8])
PIECES = [(0, 0, 4), (0, 7, 10), (2, 0, 8)]
PIXELS = np.random.default_rng(0).integers(256, size=(24, 32, 32, 3), dtype=np.uint8)


def exported(folder, demos, kind="source"):
    dataset = build(folder, demos)
    assert_holds(dataset, F)
    write_export(kind, out := folder / published_name(kind, demos), dataset, KEEP)
    return out


@pytest.mark.parametrize("zipped", [False, True])
def test_a_replay_buffer_keeps_its_images_and_keypoints(tmp_path, zipped):
    arrays = {"img": PIXELS.astype("f4"), "keypoint": np.zeros((24, 9, 2), "f2"), "state": F.obs, "action": F.actions}
    stored = {f"data/{name}": values for name, values in arrays.items()}
    path = save_zarr(tmp_path / "d.zarr", stored | {"meta/episode_ends": F.ends.astype("i4"), "meta/day": [5, 6, 7]})
    source = zarr.open_group(path)
    source.attrs["robot"], source["data/img"].attrs["camera"] = "ur5", {"fov": 60}
    path = shutil.make_archive(path, "zip", path) if zipped else path
    out = exported(tmp_path, path)
    assert out.name == "curated-source.zarr" + ".zip" * zipped
    got = zarr.open_group(zarr.storage.ZipStore(out) if zipped else out, mode="r")
    for name, values in stored.items():
        np.testing.assert_array_equal(got[name][:], values[KEEP], strict=True)
        assert (got[name].chunks, got[name].compressors) == (source[name].chunks, source[name].compressors)
    np.testing.assert_array_equal(got["meta/episode_ends"][:], np.array([4, 7, 15], "i4"), strict=True)
    assert got["meta/day"][:].tolist() == [5, 5, 7]
    assert (got.metadata.zarr_format, got.attrs["robot"], got["data/img"].attrs["camera"]) == (2, "ur5", {"fov": 60})


def test_jpeg_2000_pictures_are_read_and_not_compressed_again(tmp_path, monkeypatch):
    from imagecodecs.numcodecs import Jpeg2k
    from numcodecs.registry import codec_registry

    path = save_zarr(tmp_path / "d.zarr", {"data/state": F.obs, "data/action": F.actions, "meta/episode_ends": F.ends})
    monkeypatch.setitem(codec_registry, Jpeg2k.codec_id, Jpeg2k)
    lossy = zarr.open_group(path).create_array(
        "data/img", data=PIXELS, chunks=(1, 32, 32, 3), compressors=Jpeg2k(level=30)
    )[:]
    del codec_registry[Jpeg2k.codec_id]
    np.testing.assert_array_equal(zarr.open_group(exported(tmp_path, path))["data/img"][:], lossy[KEEP])


@pytest.fixture
def robomimic(tmp_path):
    with h5py.File(tmp_path / "d.hdf5", "w") as file:
        file.create_group("data").attrs.update(total=24, env_args='{"env_name": "Lift"}')
        for i, (seen, actions) in enumerate(F.episodes):
            demo = file.create_group(f"data/demo_{i}")
            demo.update({"obs/low": seen[:-1], "next_obs/low": seen[1:], "actions": actions, "camera": np.eye(2)})
            demo["dones"] = F.last[F.episode == i].astype("i8")
            demo.create_dataset("obs/image", data=PIXELS[F.episode == i], compression="gzip").attrs["fov"] = 45
            demo.attrs.update(num_samples=len(actions), model_file=f"<mujoco {i}/>")
        file.update({"mask/train": np.array(["demo_0", "demo_1"], "S"), "mask/valid": np.array(["demo_2"], "S")})
    return tmp_path / "d.hdf5"


def test_robomimic_keeps_its_attributes_and_masks(tmp_path, robomimic):
    with h5py.File(exported(tmp_path, robomimic)) as file:
        assert dict(file["data"].attrs) == {"total": 15, "env_args": '{"env_name": "Lift"}'}
        assert (file["mask/train"][:].tolist(), file["mask/valid"][:].tolist()) == ([b"demo_0", b"demo_1"], [b"demo_2"])
        for demo, (i, start, stop) in zip(file["data"].values(), PIECES, strict=True):
            assert dict(demo.attrs) == {"num_samples": stop - start, "model_file": f"<mujoco {i}/>"}
            np.testing.assert_array_equal(demo["obs/image"], PIXELS[F.episode == i][start:stop], strict=True)
            np.testing.assert_array_equal(demo["next_obs/low"], F.episodes[i][0][start + 1 : stop + 1], strict=True)
            np.testing.assert_array_equal(demo["camera"], np.eye(2))
            assert demo["dones"][:].tolist() == [0] * (stop - start - 1) + [1]
            assert (demo["obs/image"].compression, demo["obs/image"].attrs["fov"]) == ("gzip", 45)


def test_robomimic_gets_a_filter_key_in_a_copy(tmp_path, robomimic):
    before = robomimic.read_bytes()
    with h5py.File(exported(tmp_path, robomimic, "episodes") / "with_filter_key.hdf5") as file:
        assert (file["mask/r2rise"][:].tolist(), len(file["data"])) == ([b"demo_0", b"demo_2"], 3)
    assert robomimic.read_bytes() == before


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_minari_keeps_its_text_pictures_and_infos(tmp_path, storage):
    parts = {
        "low": spaces.Box(-9, 9, (4,)),
        "mission": spaces.Text(9),
        "top": spaces.Box(0, 255, (32, 32, 3), np.uint8),
    }
    (path := tmp_path / "m-v0").mkdir()
    written = MinariStorage.new(path / "data", spaces.Dict(parts), spaces.Discrete(2), data_format=storage)
    written.update_metadata({"dataset_id": "m-v0", "minari_version": minari.__version__, "description": "ours"})
    for seen, actions in F.episodes:
        last, steps = np.arange(len(actions)) == len(actions) - 1, np.arange(len(seen))
        observations = {"low": seen, "mission": [f"go{step}" for step in steps], "top": PIXELS[: len(seen)]}
        columns = (observations, actions, np.ones(len(last)), last, last & False, {"step": steps[:, None]})
        written.update_episodes([minari.data_collector.EpisodeBuffer(None, None, None, *columns)])
    assert "mission: () text" in describe(path)
    source, got = (minari.MinariDataset(folder / "data") for folder in (path, exported(tmp_path, path)))
    assert (got.total_episodes, got.total_steps, got.storage.metadata["description"]) == (3, 15, "ours")
    for episode, (i, start, stop) in zip(got, PIECES, strict=True):
        np.testing.assert_equal(
            episode.observations, {k: v[start : stop + 1] for k, v in source[i].observations.items()}
        )
        assert episode.infos["step"].ravel().tolist() == list(range(start, stop + 1))
        assert (episode.terminations[-1], episode.truncations[-1]) == (stop == F.lengths[i], stop < F.lengths[i])


def test_imitation_keeps_its_infos(tmp_path):
    infos = [np.array([{"step": step} for step in range(length)]) for length in F.lengths]
    serialize.save(
        tmp_path / "d", [types.Trajectory(*e, info, True) for e, info in zip(F.episodes, infos, strict=True)]
    )
    for got, (i, start, stop) in zip(serialize.load(exported(tmp_path, tmp_path / "d")), PIECES, strict=True):
        np.testing.assert_array_equal(got.obs, F.episodes[i][0][start : stop + 1])
        assert (list(got.infos), got.terminal) == (list(infos[i][start:stop]), stop == F.lengths[i])


def test_a_table_keeps_its_other_columns(tmp_path):
    table = F.table().assign(note=[f"00{i}" for i in range(24)], day=pd.Categorical(F.episode))
    table.to_parquet(tmp_path / "d.parquet")
    table.to_csv(tmp_path / "d.csv", sep=";", index=False)
    wanted = table[KEEP].assign(episode=np.repeat([0, 1, 2], [4, 3, 8]), step=[*range(4), *range(3), *range(8)])
    got = pd.read_parquet(exported(tmp_path, tmp_path / "d.parquet"))
    pd.testing.assert_frame_equal(got, wanted.reset_index(drop=True).astype({"day": got["day"].dtype}))
    assert exported(tmp_path, tmp_path / "d.csv").read_text() == wanted.to_csv(sep=";", index=False)


def test_returns_are_summed_again_and_a_pickle_is_left_shut(tmp_path, caplog):
    arrays = F.good | {"rewards": F.step * 1.0, "episode_returns": [45.0, 15, 28], "infos": np.array([{}] * 24)}
    with np.load(exported(tmp_path, save_npz(tmp_path / "d.npz", arrays | {"gamma": 0.9}))) as got:
        assert (got["episode_returns"].tolist(), got["gamma"], "infos" in got) == ([6, 24, 28], 0.9, False)
    assert "infos is left out" in caplog.text


def test_recorded_demonstrations_come_back_as_a_store(tmp_path):
    episodes = [
        Episode(o[:-1], a, None, o[-1], seed=i, expert_log_probability=-1.0 * a) for i, (o, a) in enumerate(F.episodes)
    ]
    dataset = save_dataset(episodes, tmp_path, target_of("CartPole-v1"), fps=50)
    assert (dataset.episode_seeds.tolist(), dataset.expert_log_probability.tolist()) == (
        [0, 1, 2],
        (-F.actions).tolist(),
    )
    write_export("source", out := tmp_path / published_name("source", None), dataset, KEEP)
    assert [episode.seed for episode in read_store(out)] == [0, None, 2]
    assert_holds(again := build(tmp_path, out), F, KEEP, [4, 3, 8])
    assert again.fps == 50


def test_a_source_that_was_replaced_is_not_exported(tmp_path):
    folder = build(tmp_path, path := save_npz(tmp_path / "d.npz", F.good)).folder
    moved = path.rename(tmp_path / "moved.npz")
    with pytest.raises(InputError, match="moved or changed"):
        write_export("source", tmp_path / "out", Dataset(folder), KEEP)
    write_export("source", tmp_path / "out", Dataset(folder, moved), KEEP)
    assert_holds(build(tmp_path, tmp_path / "out"), F, KEEP, [4, 3, 8])
