import numpy as np
import pytest
from helpers import REACH
from stable_baselines3.common.vec_env import DummyVecEnv

from r2rise import limits
from r2rise.environments import Task, make_simulator
from r2rise.environments.sb3 import SimulatorVecEnv
from r2rise.errors import InputError
from r2rise.learners import OnePolicy
from r2rise.scoring.simulated import evaluate

SEEDS = np.array([[3, 14, 15, 92]])
BREAKOUT = "BreakoutNoFrameskip-v4"
seeker = OnePolicy(lambda observations: np.c_[observations[:, 0], -observations[:, 0]])


@pytest.mark.parametrize(("env", "width"), [("CartPole-v1", 2), ("LunarLander-v3", 4), ("Pendulum-v1", 1)])
def test_batched_returns_equal_a_plain_gymnasium_loop(env, width):
    task, expected = Task(env, max_episode_steps=90), []
    plain = task.make_env()
    policy = OnePolicy(lambda observations: 5 * np.sin(observations[:, -width:] * 7))
    for seed in SEEDS[0]:
        observation, total, over = plain.reset(seed=int(seed))[0], 0.0, False
        while not over:
            output = policy.function(observation[None])[0]
            observation, reward, *flags, _ = plain.step(output.clip(-2, 2) if width == 1 else output.argmax())
            total, over = total + reward, any(flags)
        expected.append(total)
    simulator = make_simulator(task)
    for _ in range(2):
        np.testing.assert_allclose(evaluate(policy, simulator, SEEDS).returns[0], expected, rtol=1e-6)


def test_more_episodes_than_slots():
    simulator, seeds = make_simulator(Task(REACH)), np.arange(130)[None]
    np.testing.assert_array_equal(
        evaluate(seeker, simulator, seeds).returns[:, -3:], evaluate(seeker, simulator, seeds[:, -3:]).returns
    )


def test_an_episode_that_never_ends_is_cut_off():
    outcome = evaluate(seeker, make_simulator(Task("toy:Endless-v0")), SEEDS[:, :1])
    assert (outcome.lengths.item(), outcome.timed_out.item()) == (limits.EPISODE_STEPS, True)


def test_a_policy_that_gives_nan_has_no_return():
    broken = OnePolicy(lambda observations: np.full((len(observations), 2), np.nan))
    assert np.isnan(evaluate(broken, make_simulator(Task(REACH)), SEEDS).returns).all()


@pytest.mark.parametrize(("metric", "expected"), [("info.is_success", 1), ("toy:steps_taken", 20)])
def test_other_metrics(metric, expected):
    assert (evaluate(seeker, make_simulator(Task(REACH, metric=metric)), SEEDS).returns == expected).all()


def test_a_success_key_that_never_appears_is_an_error():
    with pytest.raises(InputError, match="is_success"):
        evaluate(seeker, make_simulator(Task(REACH, metric="info.success")), SEEDS)


def test_wrappers_take_arguments():
    task = Task(REACH, wrappers=[("gymnasium.wrappers:ClipReward", {"min_reward": 2, "max_reward": 3})])
    assert (evaluate(seeker, make_simulator(task), SEEDS).returns == 40).all()


def test_the_sb3_adapter_ends_episodes_as_sb3_does():
    task = Task(REACH)
    ours, theirs = SimulatorVecEnv(make_simulator(task), 1, seed=0), DummyVecEnv([task.make_env])
    theirs.seed(int(np.random.default_rng(0).integers(2**31)))
    np.testing.assert_array_equal(ours.reset(), theirs.reset())
    for _ in range(40):
        got, wanted = ours.step(np.array([1])), theirs.step(np.array([1]))
        np.testing.assert_allclose(np.hstack([got[0][0], *got[1:3]]), np.hstack([wanted[0][0], *wanted[1:3]]))
    np.testing.assert_array_equal(got[3][0]["terminal_observation"], wanted[3][0]["terminal_observation"])
    assert got[3][0]["TimeLimit.truncated"]


def test_atari_hides_indicators_and_keeps_rewards_whole():
    simulator, slots = make_simulator(Task("BeamRiderNoFrameskip-v4")), np.array([0])
    seen, rewards, rng = simulator.reset(slots, np.array([1])), set(), np.random.default_rng(0)
    for _ in range(600):
        step = simulator.step(slots, rng.integers(9, size=1))
        seen, rewards = seen | step.observations, rewards | {step.rewards.item()}
    assert np.flatnonzero(seen.any(axis=(0, 1, 3)))[[0, -1]].tolist() == [16, 72]
    assert rewards == {0, 44}
    with pytest.raises(ValueError, match="outside"):
        simulator.step(slots, np.array([9]))


def test_atari_episodes_depend_on_their_seed_alone_and_are_capped_in_steps():
    idle, task = OnePolicy(lambda observations: np.zeros((len(observations), 4))), Task(BREAKOUT, max_episode_steps=150)
    alone = evaluate(idle, make_simulator(task), SEEDS[:, 2:], random_actions=1)
    together = evaluate(idle, make_simulator(task, threads=2), SEEDS, random_actions=1)
    np.testing.assert_array_equal(np.array(together)[:, :, 2:], np.array(alone))
    assert together.lengths.max() == 150
