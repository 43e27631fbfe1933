import json
import re
import shutil
import zipfile

import h5py
import minari
import numpy as np
import pytest
import zarr
from data_files import stored_episodes
from helpers import REACH, ROOT, SAMPLES, flat_arrays, needs_samples, play, records, towards_zero
from imitation.data import serialize, types

from r2rise import archive
from r2rise.attribution.records import read_shard
from r2rise.data.dataset import Dataset, unpack
from r2rise.data.inspect import describe
from r2rise.data.store import Episode, read_store, write_store
from r2rise.environments import Task
from r2rise.errors import InputError

LENGTHS = [20, 1, 7, 2, 3, 4, 5, 6, 8, 9, 10, 11]


def episodes_of(task):
    def cut(episode, n):
        seen = np.concatenate([episode.observations, episode.final_observation[None]])
        return Episode(seen[:n], episode.actions[:n], episode.rewards[:n], seen[n])

    return list(map(cut, play(task, towards_zero, len(LENGTHS)), LENGTHS))


def with_final(episode):
    return np.concatenate([episode.observations, episode.final_observation[None]])


def read(path, task, action_scale=None):
    return stored_episodes(path, task, action_scale=action_scale)


def save(path, arrays):
    with path.open("wb") as stream:
        np.savez(stream, **arrays)
    return path


def flat_npz(path, episodes):
    save(path, flat_arrays(episodes))


def flat_npz_float64_with_final_observations(path, episodes):
    arrays = flat_arrays(episodes) | {"obs": np.concatenate(list(map(with_final, episodes)))}
    save(path, {name: np.squeeze(values).astype(float) for name, values in arrays.items()})


def imitation_npz(path, episodes):
    flat, indices = flat_arrays(episodes), np.cumsum(LENGTHS)[:-1]
    arrays = {"obs": np.concatenate(list(map(with_final, episodes))), "acts": flat["actions"], "rews": flat["rewards"]}
    save(path, arrays | {"indices": indices, "infos": np.array([{}] * sum(LENGTHS))})


def imitation_arrow(path, episodes):
    serialize.save(path, [types.TrajectoryWithRew(with_final(e), e.actions, None, False, e.rewards) for e in episodes])


def d4rl_hdf5(path, episodes):
    flat = flat_arrays(episodes)
    last = np.roll(flat["episode_starts"], -1)
    with h5py.File(path, "w") as file:
        file.update(observations=flat["obs"], actions=flat["actions"], rewards=flat["rewards"][:, None])
        file.update(
            terminals=(last & (np.arange(len(last)) < 25))[:, None], timeouts=last & (np.arange(len(last)) >= 25)
        )


def robomimic_hdf5(path, episodes):
    with h5py.File(path, "w") as file:
        for i, episode in enumerate(episodes):
            demo = file.create_group(f"data/demo_{i}")
            demo.update({"actions": episode.actions, "rewards": episode.rewards, "obs/state": episode.observations})
            demo["obs/other"] = np.zeros((len(episode.actions), 5))


def diffusion_policy_zarr(path, episodes):
    flat, group = flat_arrays(episodes), zarr.create_group(path, zarr_format=2)
    arrays = {
        "data/state": flat["obs"],
        "data/action": flat["actions"],
        "data/keypoint": np.ones((sum(LENGTHS), 9, 2)),
    }
    for name, values in (arrays | {"meta/episode_ends": np.cumsum(LENGTHS)}).items():
        group.create_array(name, data=values)


def own_store(path, episodes):
    write_store(path, episodes, REACH)


WRITERS = [flat_npz, flat_npz_float64_with_final_observations, imitation_npz, imitation_arrow]
WRITERS += [d4rl_hdf5, robomimic_hdf5, diffusion_policy_zarr, own_store]


@pytest.mark.parametrize("kwargs", [{}, {"continuous": True}, {"kind": "image"}], ids=str)
@pytest.mark.parametrize("write", WRITERS)
def test_every_format_gives_the_same_episodes(tmp_path, write, kwargs):
    task = Task(REACH, kwargs)
    episodes = episodes_of(task)
    write(tmp_path / "no suffix", episodes)
    for got, wanted in zip(read(tmp_path / "no suffix", task), episodes, strict=True):
        np.testing.assert_array_equal(got.observations, wanted.observations, strict=True)
        np.testing.assert_array_equal(got.actions, wanted.actions, strict=True)
        np.testing.assert_equal(got.rewards, None if write is diffusion_policy_zarr else wanted.rewards)


@pytest.mark.parametrize("write", WRITERS)
def test_a_truncated_dataset_is_refused(tmp_path, write):
    write(path := tmp_path / "data", episodes_of(Task(REACH)))
    file = max(
        (
            p
            for p in [path, *path.rglob("*")]
            if p.is_file() and "." not in p.name.replace(".arrow", "").replace(".0", "")
        ),
        key=lambda p: p.stat().st_size * ("keypoint" not in str(p)),
    )
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(InputError, match="truncated"):
        read(path, Task(REACH))


@needs_samples
@pytest.mark.parametrize(
    ("name", "env", "count", "frames", "mean"),
    [
        ("imitation/cartpole.npz", "CartPole-v1", 57, 26_964, 473.0526),
        ("stable-baselines/expert_pendulum.npz", "Pendulum-v1", 100, 20_000, -149.8728),
        ("imitation-arrow", "CartPole-v1", 3, 560, 186.6667),
        ("minari/cartpole/m060-v0", "CartPole-v1", 3, 560, 186.6667),
    ],
)
def test_other_tools_own_files(name, env, count, frames, mean):
    episodes = read(SAMPLES / name, Task(env))
    assert (len(episodes), sum(len(e.observations) for e in episodes)) == (count, frames)
    assert np.mean([e.rewards.sum() for e in episodes]) == pytest.approx(mean, abs=1e-3)
    assert re.search(rf"episodes +{count} .*frames +{frames:,}.*return +{mean}", describe(SAMPLES / name), re.S)
    if env == "CartPole-v1":
        assert all(np.abs(e.observations[0]).max() <= 0.05 for e in episodes)  # misaligned rows would not be starts


def spoil(name, row, value):
    def change(arrays):
        arrays[name] = arrays[name].astype(float)
        arrays[name][row] = value

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (spoil("obs", 24, np.nan), "episode 2: at step 3 the observations hold NaN"),
        (spoil("obs", 0, 1e300), "episode 0: at step 0 the observations hold NaN or infinity"),
        (spoil("actions", 20, 2), "episode 1: at step 0 the action is not one of"),
        (spoil("actions", 5, 0.5), "episode 0: at step 5 the action is not one of"),
        (spoil("episode_starts", 5, 7), "must have a 0 or 1"),
        (lambda a: a.update(obs=a["obs"][:, :1]), "observations have shape (1,), but toy:Reach-v0 gives (2,)"),
        (lambda a: a.update(obs=a["obs"][1:]), "obs has 85 rows, but there are 86 actions"),
        (lambda a: a.update(obs=a["obs"].astype(object)), "pickled objects"),
        (lambda a: a.update({name: values[:0] for name, values in a.items()}), "no episodes"),
        (lambda a: a.pop("episode_starts"), "nothing marks its episodes"),
        (lambda a: a.pop("actions"), "no array named actions"),
    ],
)
def test_bad_data_is_named_with_its_place(tmp_path, change, message):
    change(arrays := flat_arrays(episodes_of(Task(REACH))))
    with pytest.raises(InputError, match=re.escape(message)):
        read(save(tmp_path / "d.npz", arrays), Task(REACH))


def test_a_policy_given_as_demonstrations_is_sent_to_the_right_key(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as file:
        file.writestr("policy.pth", "")
    with pytest.raises(InputError, match=r"Give it as expert\.policy"):
        read(tmp_path / "model.zip", Task(REACH))


def test_small_files_that_declare_huge_arrays_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "d.npz", "w") as file, file.open("obs.npy", "w") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": (10**12, 2)})
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.create_dataset("observations", (1000, 10**9), "f4", chunks=(1, 10))
    diffusion_policy_zarr(tmp_path / "d.zarr", episodes_of(Task(REACH)))
    zarr.open_group(tmp_path / "d.zarr")["data/state"].resize((10**7, 2))
    for name in ("d.npz", "d.h5", "d.zarr"):
        with pytest.raises(InputError, match="past the limit"):
            read(tmp_path / name, Task(REACH))


def test_keys_pick_and_order_the_parts_of_an_observation(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.update({"data/demo_0/actions": [0], "data/demo_0/obs/a": [[1.0]], "data/demo_0/obs/b": [[2.0]]})
        file.update(
            {"data/demo_0/obs/place": [[3.0, 4.0]], "data/demo_0/obs/side": [1], "data/demo_0/obs/goal": [[0.0, 0.0]]}
        )

    def seen(*args, **kwargs):
        return read(tmp_path / "d.h5", Task(REACH, *args, **kwargs))[0].observations.tolist()

    assert seen(observation_keys=["b", "a"]) == [[2, 1]]
    assert seen({"kind": "dict"}) == [[3, 4, 0, 1]]
    assert seen({"kind": "dict"}, observation_keys=["side"]) == [[0, 1]]
    with pytest.raises(InputError, match="List in observation_keys"):
        seen()


def test_channels_last_images_and_minaris_jpeg(tmp_path):
    task = Task(REACH, {"kind": "image"})
    episode, env = episodes_of(task)[0], task.make_env()
    (tmp_path / "m").mkdir()
    storage = minari.dataset.minari_storage.MinariStorage.new(
        tmp_path / "m" / "data", env.observation_space, env.action_space
    )
    flags, images = np.zeros(20, bool), with_final(episode).transpose(0, 2, 3, 1)
    storage.update_episodes(
        [minari.data_collector.EpisodeBuffer(None, None, None, images, episode.actions, episode.rewards, flags, flags)]
    )
    assert np.abs(read(tmp_path / "m", task)[0].observations.astype(int) - episode.observations).mean() < 2
    (metadata := tmp_path / "m" / "data" / "metadata.json").write_text(json.dumps({"env_spec": metadata.name}))
    with pytest.raises(InputError, match="lacks the observation and action spaces"):
        read(tmp_path / "m", task)


def test_actions_in_other_units(tmp_path):
    unit, wide = Task(REACH, {"continuous": True}), Task(REACH, {"continuous": True, "reach": 500.0})
    flat_npz(tmp_path / "unit", episodes_of(unit))
    flat_npz(tmp_path / "wide", episodes_of(wide))
    with pytest.raises(InputError, match="Set action_scale"):
        read(tmp_path / "unit", wide)
    np.testing.assert_allclose(
        read(tmp_path / "unit", wide, "unit")[0].actions, read(tmp_path / "wide", wide)[0].actions, atol=1e-2
    )
    with pytest.raises(InputError, match="far outside"):
        read(tmp_path / "wide", unit)


def test_a_store_that_lost_a_chunk_is_refused(tmp_path):
    diffusion_policy_zarr(tmp_path / "z", episodes_of(Task(REACH)))
    (tmp_path / "z" / "data" / "state" / "0.0").unlink()
    with pytest.raises(InputError, match="data/state lacks chunks"):
        read(tmp_path / "z", Task(REACH))
    own_store(tmp_path / "s", episodes_of(Task(REACH)))
    shutil.rmtree(tmp_path / "s" / "observations" / "c")
    with pytest.raises(InputError, match="checksum"):
        read(tmp_path / "s", Task(REACH))


def test_stacked_frames_are_stored_once(tmp_path):
    planes = np.random.default_rng(0).integers(256, size=(13, 6, 6), dtype=np.uint8)
    stacks = np.array([planes[t : t + 4] for t in [0, 1, 2, 3, 8, 9]])
    unpack([Episode(stacks, np.zeros(6, int))] * 2, tmp_path)
    frames = Dataset(tmp_path)
    np.testing.assert_array_equal(frames.observations(slice(None)), np.concatenate([stacks] * 2))
    assert len(frames.planes) == 2 * (7 + 5)


def test_files_of_format_version_1_open_whole():
    first, second = read_store(ROOT / "tests" / "data" / "store-v1.zarr")
    np.testing.assert_equal(first[:6], ([[0, 1], [2, 3]], [1, 0], [0.5, -1], [4, 5], True, [False, True]))
    np.testing.assert_equal(second[:6], ([[6, 7]], [1], [2], None, False, [False]))
    facts, stored = read_shard(ROOT / "tests" / "data" / "records-v1.npz")
    assert facts == {"first": 0, "snippets": 3, "demos": "example"}
    np.testing.assert_equal(vars(stored), vars(records([[1, 0, 1], [0, 1, 1]], [7.5, np.nan], [[1, 2, 3], [4, 5, 6]])))


def test_newer_format_versions_are_refused(tmp_path):
    own_store(tmp_path / "s", episodes_of(Task(REACH)))
    zarr.open_group(tmp_path / "s").attrs["r2rise_format_version"] = 3
    save(tmp_path / "r.npz", {"format_version": archive.FORMAT_VERSION + 1})
    for attempt in (lambda: read(tmp_path / "s", Task(REACH)), lambda: read_shard(tmp_path / "r.npz")):
        with pytest.raises(InputError, match=r"format version [23].*Upgrade r2rise"):
            attempt()
