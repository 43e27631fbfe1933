import importlib
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import zarr

from r2rise.environments import Task, make_simulator
from r2rise.environments.batched import BatchedSimulator
from r2rise.errors import InputError

ROOT = Path(__file__).parents[2]
PUBLIC = ROOT.parent / "shared" / "yardstick" / "pusht" / "pusht.zarr"


@pytest.fixture
def studies(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "studies")
    return importlib.import_module


@pytest.mark.parametrize(("obs_type", "steps"), [("state", 300), ("pixels_agent_pos", 30)])
def test_the_batch_gives_gym_pushts_own_trajectories_and_rewards(studies, obs_type, steps):
    pytest.importorskip("gym_pusht")
    simulator = make_simulator(Task("pusht_task:PushT-v0", {"obs_type": obs_type}))
    assert isinstance(simulator, BatchedSimulator)
    slots, rng, rewards = np.array([5, 0, 2]), np.random.default_rng(0), []
    envs = [gym.make("gym_pusht/PushT-v0", obs_type=obs_type, disable_env_checker=True) for _ in slots]
    for seeds in ([1, 2, 3], [4, 5, 1]):
        starts = [env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)]
        np.testing.assert_array_equal(simulator.reset(slots, np.array(seeds)), simulator.encoder.encode_steps(starts))
        for step in range(steps):
            # Getting behind the block and then crossing the table shoves it over the goal and into the walls.
            outwards = np.array([env.unwrapped.block.local_to_world((0, 45)) for env in envs]) - 256
            aims = 256 + outwards * (2 if step % 12 < 7 else -0.5)
            actions = (aims + rng.normal(0, 20, (3, 2))).clip(0, 512).astype(np.float32)
            ours = simulator.step(slots, actions)
            seen, paid, *flags, _ = zip(*(env.step(a) for env, a in zip(envs, actions, strict=True)), strict=True)
            np.testing.assert_array_equal(ours.observations, simulator.encoder.encode_steps(list(seen)))
            np.testing.assert_allclose(ours.rewards, paid, atol=1e-9)
            np.testing.assert_array_equal([ours.terminated, ours.truncated], flags)
            rewards += paid
    assert len(set(rewards)) > 15


def test_coverage_near_the_goal_is_gym_pushts_and_ends_the_episode(studies):
    pytest.importorskip("gym_pusht")
    task = studies("pusht_task")
    batch, slot = task.PushT().make_batch(1), np.array([0])
    batch.reset(slot, [0])
    env, ended = batch.envs[0], []
    offsets = np.random.default_rng(0).normal(size=(60, 3)) * [1, 1, 0.01] * np.logspace(-1, 2, 60)[:, None]
    for x, y, angle in env.goal_pose + offsets:
        env.block.angle, env.block.position = angle, (x, y)
        _, reward, terminated, _ = batch.step(slot, batch.position[slot])
        assert reward[0] == pytest.approx(min(1, env._get_coverage() / 0.95), abs=1e-9)
        ended.append(terminated[0])
        assert ended[-1] == (env._get_coverage() > 0.95)
    assert 0 < sum(ended) < 60
    shifted = env.goal_pose + np.array([[0, 0, 0], [3 * 0.5**0.5, 3 * 0.5**0.5, 0]])
    np.testing.assert_allclose(task.coverage(shifted, env.goal_pose), [1, 1 - 3 * 120 / 6300])


def test_the_download_is_kept_only_if_it_matches_its_checksum(studies, tmp_path, monkeypatch):
    data = studies("pusht_data")
    store = tmp_path / "site" / "pusht" / "pusht_cchi_v7_replay.zarr"
    group = zarr.create_group(store, zarr_format=2)
    for name in data.ARRAYS:
        group.create_array(name, data=np.arange(6.0), chunks=(4,))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(data, "ADDRESS", (tmp_path / "pusht.zip").as_uri())
    with pytest.raises(InputError, match=r"cannot download.*demos=PATH"):
        data.download()
    shutil.make_archive(tmp_path / "pusht", "zip", tmp_path / "site")
    with pytest.raises(InputError, match="has the checksum"):
        data.download()
    assert not list(data.KEPT_AT.parent.iterdir())

    monkeypatch.setattr(data, "SHA256", data.checksum(store))
    assert zarr.open_group(data.download())["data/state"][5] == 5
    (tmp_path / "pusht.zip").unlink()
    assert data.download() == tmp_path / data.KEPT_AT
    group["data/img"][5] = 0
    assert data.checksum(store) != data.SHA256


@pytest.mark.skipif(not PUBLIC.exists(), reason="the public dataset is not here")
def test_the_checksum_is_the_public_datasets(studies):
    data = studies("pusht_data")
    assert data.checksum(PUBLIC) == data.SHA256
