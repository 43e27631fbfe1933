import dataclasses

import numpy as np
import pytest
import torch
from helpers import REACH, SAMPLES, needs_samples
from stable_baselines3 import PPO

from r2rise import archive
from r2rise.config import Config
from r2rise.config.environment import Record
from r2rise.environments import Task, make_simulator
from r2rise.errors import InputError
from r2rise.experts import hub, load, recipe, train
from r2rise.experts.demonstrations import demonstrations
from r2rise.experts.record import record, second_operator
from r2rise.experts.sb3_zip import load_sb3_zip

QUICK = recipe.OTHER | {"steps": 8192, "envs": 8, "n_steps": 64, "n_epochs": 4, "learning_rate": 3e-3, "gamma": 0.9}


def mean_return(simulator, operator, episodes):
    torch.manual_seed(0)
    return np.mean([e.rewards.sum() for e in record(simulator, operator, operator, Record(episodes=episodes), 10)])


def test_ppo_learns_and_resumes_to_the_same_weights(tmp_path, monkeypatch):
    task, whole, resumed = Task(REACH), tmp_path / "a" / "expert.npz", tmp_path / "b" / "expert.npz"
    train.train_expert(task, QUICK, 0, whole)
    simulator = make_simulator(task)
    assert mean_return(simulator, load.load_trained(whole, simulator), 20) > -3

    legs, learn = [], PPO.learn

    def dies_in_the_third_leg(model, steps):
        legs.append(steps)
        if len(legs) == 3:
            raise KeyboardInterrupt
        learn(model, steps)

    monkeypatch.setattr(PPO, "learn", dies_in_the_third_leg)
    with pytest.raises(KeyboardInterrupt):
        train.train_expert(task, QUICK, 0, resumed)
    train.train_expert(task, QUICK, 0, resumed)
    assert len(legs) == 5
    np.testing.assert_equal(archive.load(resumed), archive.load(whole))


def test_ppo_on_images_equals_the_librarys_own_loop(tmp_path, monkeypatch):
    task, settings = Task(REACH, {"kind": "image"}), QUICK | {"steps": 1024, "n_steps": 16, "batch_size": 64}
    train.train_expert(task, settings, 0, tmp_path / "ours.npz")
    monkeypatch.setattr(train.ImagePPO, "collect_rollouts", PPO.collect_rollouts)
    train.train_expert(task, settings, 0, tmp_path / "theirs.npz")
    np.testing.assert_equal(archive.load(tmp_path / "ours.npz"), archive.load(tmp_path / "theirs.npz"))


@pytest.mark.parametrize(("env", "episodes", "least"), [("LunarLander-v3", 10, 240), ("BreakoutNoFrameskip-v4", 2, 15)])
def test_shipped_experts_play_well(env, episodes, least):
    simulator = make_simulator(Task(env))
    operator = dataclasses.replace(load.load_trained(recipe.WEIGHTS / f"{env}.npz", simulator), greedy=False)
    assert mean_return(simulator, operator, episodes) > least


@needs_samples
def test_an_old_sb3_zip_scores_what_it_should():
    simulator = make_simulator(Task("LunarLander-v3"))
    operator = load_sb3_zip(SAMPLES / "rl-zoo" / "LunarLander-v2.zip", simulator)
    assert mean_return(simulator, operator, 30) == pytest.approx(245, abs=35)


def test_a_hub_id_finds_the_policy_among_the_repositorys_zips(tmp_path, monkeypatch):
    for name in ("ppo.zip", "train_eval_metrics.zip"):
        (tmp_path / name).touch()
    monkeypatch.setattr(hub, "snapshot_download", lambda repo, allow_patterns: {"owner/repo": tmp_path}[repo])
    assert hub.download("hf://owner/repo") == tmp_path / "ppo.zip"
    with pytest.raises(InputError, match="cannot fetch hf://owner/other"):
        hub.download("hf://owner/other")


def test_the_recorder_remembers_which_snippets_were_planted():
    simulator, settings = make_simulator(Task(REACH)), Record(episodes=50, planted_share=0.3)
    expert = load.load_callable("toy:expert", simulator)
    episodes = list(record(simulator, expert, second_operator(simulator, expert, settings), settings, snippet=5))
    planted = np.concatenate([episode.planted for episode in episodes])
    np.testing.assert_array_equal(planted, np.concatenate([e.actions != expert(e.observations) for e in episodes]))
    assert set(planted.reshape(-1, 5).sum(axis=1)) == {0, 5}
    assert planted.mean() == pytest.approx(0.3, abs=0.1)


def test_short_episodes_are_discarded_and_long_ones_cut_with_a_bound_on_attempts():
    simulator = make_simulator(Task("CartPole-v1"))
    wobbly = second_operator(simulator, None, Record(planted_operator="random"))
    assert [len(e.actions) for e in record(simulator, wobbly, wobbly, Record(episodes=5, frames=22), 10)] == [22] * 5
    with pytest.raises(InputError, match="only 0 of 50 episodes reached 400 frames"):
        list(record(simulator, wobbly, wobbly, Record(episodes=5, frames=400), 10))


def test_a_recording_replays_from_its_seeds_and_holds_the_experts_log_probability():
    task, weights = Task("LunarLander-v3"), recipe.WEIGHTS / "LunarLander-v3.npz"
    config = Config(record={"episodes": 2, "frames": 60, "planted_share": 0.5})
    expert, env = load.load_trained(weights, make_simulator(task)), task.make_env()
    for episode in demonstrations(task, config, weights):
        replayed = [env.reset(seed=episode.seed)[0], *(env.step(action)[0] for action in episode.actions)]
        np.testing.assert_array_equal(replayed, [*episode.observations, episode.final_observation])
        inputs = torch.from_numpy(expert.prepare(episode.observations))
        wanted = expert.policy.evaluate_actions(inputs, torch.from_numpy(episode.actions))[1].detach()
        np.testing.assert_allclose(episode.expert_log_probability, wanted, atol=1e-5)
        assert 0 < episode.planted.sum() < 60


def test_a_function_has_no_log_probability_and_whole_episodes_can_be_planted():
    config = Config(expert={"policy": "toy:expert"}, snippet="episode", record={"planted_share": 0.5})
    episodes = list(demonstrations(Task(REACH), config, None))
    assert {episode.planted.sum() for episode in episodes} == {0, 20}
    assert episodes[0].expert_log_probability is None
