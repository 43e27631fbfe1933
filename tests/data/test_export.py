import minari
import numpy as np
import pytest
from data_files import stored_episodes
from helpers import REACH, balance, play, towards_zero
from hypothesis import given
from hypothesis import strategies as st
from imitation.algorithms.bc import BC
from imitation.data import rollout, serialize, types
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.utils import set_random_seed

from r2rise.data.build import save_dataset
from r2rise.data.export import write_export
from r2rise.data.recording import cut_episodes, kept_pieces
from r2rise.data.store import Episode
from r2rise.environments import Task, make_target
from r2rise.learners.sb3 import SilentLogger


def export(kind, path, episodes, keep, task):
    write_export(kind, path, save_dataset(episodes, path.with_name("dataset"), make_target(task)), keep)


@given(st.lists(st.booleans(), min_size=12, max_size=12))
def test_no_transition_spans_a_gap(keep):
    # An observation is its frame's number, and an episode's final one the next number.
    episodes = [
        Episode(np.arange(a, b), np.arange(a, b), None, np.array(b), True) for a, b in [(0, 5), (5, 6), (6, 12)]
    ]
    runs = list(cut_episodes(episodes, kept_pieces(np.array([5, 6, 12]), np.array(keep))))
    assert [frame for run in runs for frame in run.actions] == np.flatnonzero(keep).tolist()
    for run in runs:
        assert (np.diff([*run.observations, run.final_observation]) == 1).all()
        assert run.terminated == (run.final_observation in (5, 6, 12))
        assert not {5, 6} & set(run.observations[1:])


@pytest.mark.parametrize("kwargs", [{}, {"continuous": True}, {"kind": "image"}, {"kind": "dict"}], ids=str)
@pytest.mark.parametrize("kind", ["npz", "imitation", "minari"])
def test_exports_load_back_unchanged(tmp_path, kind, kwargs):
    task = Task(REACH, kwargs)
    episodes, keep = play(task, towards_zero, 2), np.arange(40) % 7 < 4
    export(kind, tmp_path / "out.npz", episodes, keep, task)
    runs = cut_episodes(episodes, kept_pieces(np.array([20, 40]), keep))
    for got, wanted in zip(stored_episodes(tmp_path / "out.npz", task), runs, strict=True):
        np.testing.assert_equal(got[: 3 if kind == "npz" else 4], wanted[: 3 if kind == "npz" else 4])


def test_a_final_observation_is_never_invented(tmp_path):
    task = Task(REACH)
    (episode,) = play(task, towards_zero, 1)
    export("imitation", tmp_path / "out", [episode._replace(final_observation=None)], np.ones(20, bool), task)
    (loaded,) = serialize.load(tmp_path / "out")
    np.testing.assert_array_equal(loaded.obs, episode.observations)
    np.testing.assert_array_equal(loaded.acts, episode.actions[:-1])


@pytest.mark.parametrize("kind", ["imitation", "minari"])
def test_the_libraries_themselves_load_and_train_on_an_export(tmp_path, kind):
    task = Task("CartPole-v1", max_episode_steps=100)
    export(kind, tmp_path / "out", play(task, balance, 20), np.arange(2000) % 20 < 10, task)
    if kind == "minari":
        dataset = minari.MinariDataset(tmp_path / "out" / "data")
        assert dataset.recover_environment().spec.id == "CartPole-v1"
        trajectories = [types.Trajectory(e.observations, e.actions, None, False) for e in dataset]
    else:
        trajectories = list(serialize.load(tmp_path / "out"))
    transitions, env = rollout.flatten_trajectories(trajectories), Monitor(task.make_env())
    assert len(transitions) == 1000
    set_random_seed(0)
    env.reset(seed=0)
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    trainer = BC(
        **spaces, demonstrations=transitions, rng=np.random.default_rng(0), custom_logger=SilentLogger(), device="cpu"
    )
    trainer.train(n_batches=400, progress_bar=False)
    assert evaluate_policy(trainer.policy, env, 3)[0] > 90
