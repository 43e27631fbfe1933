"""The same episodes, however they are named and laid out, are read alike and come back as they went in."""

import re

import numpy as np
import pandas as pd
import pytest
from data_files import Flat, assert_holds, build, save_hdf5, save_npz, save_zarr

from r2rise.data.export import write_export
from r2rise.data.recording import kept_pieces
from r2rise.data.store import read_store
from r2rise.errors import InputError

F, EVEN, LONG = Flat(), Flat((20,) * 4), Flat((500, 500, 40, 500))
NEAR_END = F.step >= (F.lengths - 4)[F.episode]


def rlds():
    rows = [np.arange(len(seen)) for seen, _ in F.episodes]
    first = np.concatenate(rows) == 0
    actions = np.concatenate([np.append(actions, 0) for _, actions in F.episodes])
    return {"observation": F.all_obs, "action": actions, "is_first": first, "is_last": np.roll(first, -1)}


def dreamer(seen, actions, kind="one-hot"):
    """One episode. A row holds the action and the reward that led to its observation."""
    first = np.arange(len(seen)) == 0
    coded = {"one-hot": np.eye(2)[actions], "numbers": actions, "NaN": actions.astype(float)}[kind]
    opened = np.insert(coded, 0, np.nan if kind == "NaN" else 0, axis=0)
    return {"observation": seen, "action": opened, "reward": 1.0 - first, "is_first": first, "is_last": first[::-1]}


def joined_dreamer(kind):
    return {
        name: np.concatenate([dreamer(*each, kind)[name] for each in F.episodes]) for name in dreamer(*F.episodes[0])
    }


def drq_folder(path):
    path.mkdir()
    for i, (seen, actions) in enumerate(F.episodes):
        arrays = {name: values for name, values in dreamer(seen, actions).items() if not name.startswith("is_")}
        save_npz(path / f"20240101T000000_{i}_{len(actions)}.npz", arrays | {"discount": np.ones((len(seen), 1))})
    return path


def padded(marker):
    obs, actions = np.zeros((len(F.lengths), 41, 4), np.float32), np.zeros((len(F.lengths), 41), int)
    obs[F.episode, F.step], actions[F.episode, F.step] = F.obs, F.actions
    markers = {"lengths": F.lengths, "mask": np.arange(41) < F.lengths[:, None]}
    return {"obs": obs, "actions": actions} | ({marker: markers[marker]} if marker else {})


def stacked(arrays):
    return {name: values.reshape(4, -1, *values.shape[1:]) for name, values in arrays.items()}


def groups(name, **extra):
    return {
        f"{name.format(i)}/{key}": values
        for i, (seen, actions) in enumerate(F.episodes)
        for key, values in ({"obs": seen, "actions": actions} | {k: make(actions) for k, make in extra.items()}).items()
    }


ARRAYS = {
    "starts": (F, F.good),
    "first rows by number": (F, F.core | {"episode_starts": F.ends - F.lengths}),
    "ends": (F, F.core | {"episode_ends": F.ends}),
    "ends as flags": (F, F.core | {"episode_end": F.last}),
    "lengths": (F, F.core | {"traj_lengths": F.lengths}),
    "ids": (F, F.core | {"episodeId": F.episode * 3 + 7}),
    "a counter": (F, F.core | {"timestep": F.step}),
    "other names": (F, {"States": F.obs, "acts": F.actions, "done": F.last.astype(np.float32)[:, None]}),
    "dones and truncated": (F, F.core | {"dones": F.fell, "truncated": F.last & ~F.fell}),
    "gymnasium": (F, F.core | {"terminated": F.fell, "truncated": F.last & ~F.fell}),
    "gym's info": (F, F.core | {"terminal": F.fell, "TimeLimit.truncated": F.last & ~F.fell}),
    "sticky terminals": (F, F.core | {"terminals": NEAR_END, "timeouts": F.last}),
    "no timeouts": (LONG, LONG.core | {"terminals": LONG.last & (LONG.episode == 2)}),
    "no timeouts, but what came next": (F, F.core | {"terminals": F.fell, "next_observations": F.next_obs}),
    "a column called indices": (F, F.good | {"indices": np.arange(1, len(F.obs) + 1)}),
    "imitation": (F, {"obs": F.all_obs, "acts": F.actions, "indices": F.ends[:-1], "terminal": F.lengths > 9}),
    "harmless flags": (F, F.good | {"env_reset": F.first, "success": NEAR_END, "gripper": F.step % 7 == 3}),
    "a clock that jitters": (F, F.good | {"timestamp": 1000 * np.arange(153) - 1500 * (F.step == 7)}),
    "one-hot": (F, F.good | {"actions": np.eye(2)[F.actions]}),
    "rlds": (F, rlds()),
    **{f"dreamer, {kind}": (F, joined_dreamer(kind)) for kind in ("one-hot", "numbers", "NaN")},
    "stacked": (EVEN, stacked(EVEN.core)),
    "stacked with finals": (EVEN, stacked(EVEN.good | {"obs": EVEN.all_obs})),
    "padded, with lengths": (F, padded("lengths")),
    "padded, with a mask": (F, padded("mask")),
    "groups": (F, groups("traj_{}", truncated=lambda actions: np.arange(len(actions)) >= len(actions) - 3)),
    "nested groups": (F, groups("data/demo_{}")),
}


def as_table(change):
    return lambda path: change(F.table(), path) or path


def folder_of(suffix, save):
    def write(path):
        path.mkdir()
        (path / "README.txt").write_text("ours")
        for i, (seen, actions) in enumerate(F.episodes):
            save(path / f"episode_{i}{suffix}", {"observations": seen[:-1], "action": actions})
        return path

    return write


def vector_cells(table):
    return table.assign(state=[row.tolist() for row in F.obs])[["episode", "state", "action"]]


def blank_last_actions(path):
    arrays = rlds()
    table = pd.DataFrame(arrays["observation"], columns=["x", "speed", "angle", "spin"])
    table["action"] = np.where(arrays["is_last"], np.nan, arrays["action"])
    table.assign(Episode=arrays["is_first"].cumsum()).to_csv(path)
    return path


FILES = {name: (flat, lambda path, arrays=arrays: save_npz(path, arrays)) for name, (flat, arrays) in ARRAYS.items()}
for name in ("sticky terminals", "imitation", "stacked with finals", "groups", "nested groups"):
    FILES[f"{name} in HDF5"] = (ARRAYS[name][0], lambda path, name=name: save_hdf5(path, ARRAYS[name][1]))
FILES |= {
    "zarr": (F, lambda path: save_zarr(path, ARRAYS["gymnasium"][1])),
    "csv": (F, as_table(lambda table, path: table.to_csv(path))),
    "csv in German": (F, as_table(lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False))),
    "csv, columns shuffled": (F, as_table(lambda table, path: table.iloc[:, ::-1].to_csv(path, index=False))),
    "csv of dones": (F, as_table(lambda table, path: table.iloc[:, 2:].assign(done=F.last).to_csv(path))),
    "csv of names": (
        F,
        as_table(lambda table, path: table.assign(episode=table.episode.map("run {}".format)).to_csv(path)),
    ),
    "csv of lists": (F, as_table(lambda table, path: vector_cells(table).to_csv(path))),
    "csv with final rows": (F, blank_last_actions),
    "parquet": (F, as_table(lambda table, path: table.to_parquet(path))),
    "parquet of lists": (F, as_table(lambda table, path: vector_cells(table).to_parquet(path))),
    "folder of HDF5": (F, folder_of(".hdf5", save_hdf5)),
    "folder of DrQ's": (F, drq_folder),
    "folder of npz": (F, folder_of(".npz", save_npz)),
}


@pytest.mark.parametrize("name", FILES)
def test_each_layout_is_read_and_cut(tmp_path, name):
    flat, write = FILES[name]
    dataset = build(tmp_path, write(tmp_path / "demos"))
    assert_holds(dataset, flat)
    keep = (np.arange(len(dataset)) % 23 < 17) & (flat.episode != 1)
    write_export("source", tmp_path / "out", dataset, keep)
    lengths = [piece.stop - piece.start for piece in kept_pieces(flat.ends, keep)]
    assert_holds(build(tmp_path, tmp_path / "out"), flat, keep, lengths)


@pytest.mark.parametrize("name", [name for name in ARRAYS if "padded" not in name])
def test_keeping_everything_changes_nothing(tmp_path, name):
    _, arrays = ARRAYS[name]
    dataset = build(tmp_path, save_npz(tmp_path / "demos", arrays))
    write_export("source", tmp_path / "out", dataset, np.ones(len(dataset), bool))
    with np.load(tmp_path / "out") as written:
        assert set(written) == set(arrays)
        # Only a flag can say where an episode ends to a reader that knows no step limit.
        for key in set(arrays) - ({"terminals"} if "no timeouts" in name else set()):
            np.testing.assert_array_equal(written[key], arrays[key], strict=True, err_msg=key)


@pytest.mark.parametrize("name", ["dones and truncated", "gymnasium", "no timeouts, but what came next"])
def test_only_episodes_that_fell_are_terminated(tmp_path, name):
    assert build(tmp_path, save_npz(tmp_path / "d", ARRAYS[name][1])).terminated.tolist() == F.fell[F.last].tolist()


@pytest.mark.parametrize("name", ["rlds", "imitation", "no timeouts, but what came next", "csv with final rows"])
def test_final_observations_are_found(tmp_path, name):
    episodes = read_store(build(tmp_path, FILES[name][1](tmp_path / "d")).folder / "demos.zarr")
    np.testing.assert_array_equal([episode.final_observation for episode in episodes], F.next_obs[F.last])


SHUFFLED = np.random.default_rng(0).permutation(len(F.obs))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (F.good | {"episode_ends": F.ends[1:]}, "episode_starts gives 11 episodes and episode_ends gives 10"),
        (F.good | {"dones": np.roll(F.last, 5)}, "dones seems to mark an episode's end after row 4"),
        (F.core | {"dones": F.fell, "game_over": F.last}, "game_over seems to mark"),
        (F.core | {"terminals": F.fell, "demo_key": F.episode}, "demo_key seems to mark"),
        (F.core | {"terminals": NEAR_END}, "terminals stays set for several rows"),
        (F.core | {"episode": F.episode % 2}, "episode returns to 0 in row 42"),
        (F.core | {"lengths": F.lengths + 1}, "lengths must be whole numbers that add up"),
        (F.core | {"dones": F.last[1:]}, "dones must have a 0 or 1 for each of 153 actions"),
        (LONG.core | {"dones": LONG.last & (LONG.episode > 0)}, "an episode has 1000 frames, but the environment"),
        ({k: v[SHUFFLED] for k, v in ARRAYS["no timeouts, but what came next"][1].items()}, "shuffled transitions"),
        ({f"{split}/{k}": v for split in ("train", "test") for k, v in F.good.items()}, "a group holds 11 episodes"),
        (F.good | {"action": F.actions}, "actions and action could each be the actions"),
        (F.good | {"actions": np.full((153, 2), 0.5)}, "the action is not one-hot"),
        (padded(None), "episode 0 seems to be padded"),
        ({k: v.swapaxes(0, 1) for k, v in stacked(EVEN.core).items()}, "seem to be (steps, episodes, ...)"),
        ({"obs": np.array([o for o, _ in F.episodes], object), "actions": F.actions}, "episode_lengths=[len(a)"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(tmp_path, arrays, message):
    with pytest.raises(InputError, match=re.escape(message)):
        build(tmp_path, save_npz(tmp_path / "demos", arrays))


def test_a_list_of_datasets_is_one_dataset(tmp_path):
    other_names = {"observations": EVEN.obs, "action": EVEN.actions, "dones": EVEN.last}
    paths = [save_npz(tmp_path / "a.npz", F.good), save_hdf5(tmp_path / "b.h5", other_names)]
    dataset = build(tmp_path, paths)
    np.testing.assert_array_equal(dataset.state, np.concatenate([F.obs, EVEN.obs]))
    assert dataset.labels["file"].tolist() == ["a.npz"] * 11 + ["b.h5"] * 4
    write_export("source", tmp_path / "out", dataset, np.arange(len(dataset)) < 153 + 30)
    assert_holds(build(tmp_path, tmp_path / "out" / "a.npz"), F)
    assert_holds(build(tmp_path, tmp_path / "out" / "b.h5"), EVEN, slice(30), [20, 10])


def test_channels_beside_as_many_actions_are_not_taken_for_steps(tmp_path):
    (folder := tmp_path / "demos").mkdir()
    save_npz(folder / "0.npz", {"obs": np.full((7, 3, 20, 20), 9, np.uint8), "actions": np.ones((7, 3))})
    dataset = build(tmp_path, folder, None)
    assert (dataset.episode_lengths.tolist(), dataset.observation_space.shape) == ([7], (3, 20, 20))


def test_success_at_any_step_labels_the_episode(tmp_path):
    dataset = build(tmp_path, F.good | {"infos": {"is_success": F.step == 10}})
    assert dataset.labels["infos/is_success"].tolist() == [str(int(length > 10)) for length in F.lengths]


@pytest.mark.parametrize(("resting", "beside"), [(1, "episode_starts"), (3, "is_first")])
def test_a_robot_that_starts_at_rest_keeps_its_actions_in_their_rows(tmp_path, resting, beside):
    actions = np.where(EVEN.step[:, None] < resting, 0, EVEN.obs[:, :2])
    dataset = build(tmp_path, {"obs": EVEN.obs, "actions": actions, beside: EVEN.first}, None)
    np.testing.assert_array_equal(dataset.actions, actions)
