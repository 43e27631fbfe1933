import gymnasium as gym
import numpy as np
import pytest
import toy

from r2rise.environments import Task, make_simulator, make_target
from r2rise.environments.names import description
from r2rise.errors import InputError


def trajectory(simulator, seed, steps):
    slot, space = np.array([0]), simulator.action_space
    space.seed(seed)
    seen = [simulator.reset(slot, np.array([seed]))]
    for _ in range(steps):
        step = simulator.step(slot, np.array([space.sample()]))
        seen.append(step.observations)
        if step.terminated[0] or step.truncated[0]:
            break
    return np.concatenate(seen)


@pytest.fixture
def registered():
    def register(entry_point="ale_py.env:AtariEnv", **options):
        gym.register("Own-v0", entry_point, **options)
        return Task("Own-v0")

    yield register
    gym.registry.pop("Own-v0")


def test_a_function_plays_as_the_id_does():
    by_id = make_simulator(Task("Pendulum-v1", {"g": 3}))
    made = make_simulator(Task("mine", {"g": 3}, factory=lambda g: gym.make("Pendulum-v1", g=g)))
    np.testing.assert_array_equal(trajectory(made, 5, 999), trajectory(by_id, 5, 999))
    assert made.episode_seconds == by_id.episode_seconds
    assert len(trajectory(make_simulator(Task("toy:Reach", max_episode_steps=7)), 0, 99)) == 8
    with pytest.raises(InputError, match="must return one Gymnasium environment"):
        make_simulator(Task("mine", factory=lambda: gym.make_vec("CartPole-v1")))
    shared = gym.make("Pendulum-v1")
    with pytest.raises(InputError, match="same environment twice"):
        make_simulator(Task("mine", factory=lambda: shared)).reset(np.arange(2), None)


def test_a_box2d_episode_does_not_depend_on_the_one_before():
    used = make_simulator(Task("BipedalWalker-v3"))
    for seed in range(4):
        fresh = make_simulator(Task("BipedalWalker-v3"))
        np.testing.assert_array_equal(trajectory(used, seed, 150), trajectory(fresh, seed, 150))


def test_an_environment_renders_where_it_can():
    env = Task("CartPole-v1").make_rendering_env()
    env.reset(seed=0)
    assert env.render().shape == (400, 600, 3)
    assert Task("toy:Reach-v0").make_rendering_env() is None
    assert Task("mine", factory=lambda: gym.make("CartPole-v1")).make_rendering_env() is None
    with_mode = Task("mine", factory=lambda render_mode=None: gym.make("CartPole-v1", render_mode=render_mode))
    assert with_mode.make_rendering_env().render_mode == "rgb_array"


def test_an_environment_states_its_cost_and_names(registered):
    class Stated(toy.Reach):
        metadata = {"render_modes": [], "episode_seconds": 2, "state_names": ["x", "noise"]}  # noqa: RUF012

    task = registered(Stated, max_episode_steps=9)
    assert make_simulator(task).episode_seconds == 2
    assert description(task) == {"fps": None, "state_names": ["x", "noise"], "action_names": None}
    target = make_target(task)
    assert (target.spec, target.step_limit, target.starts().shape) == (None, 9, (16, 2))


def test_names_of_gymnasiums_environments():
    assert description(Task("LunarLander-v3", {"continuous": True}))["action_names"] == ["main engine", "side engines"]
    assert description(Task("BreakoutNoFrameskip-v4"))["action_names"] == ["NOOP", "FIRE", "RIGHT", "LEFT"]
    wrapped = Task("CartPole-v1", wrappers=[("gymnasium.wrappers:TimeAwareObservation", {})])
    assert description(wrapped) == {"fps": 50, "state_names": None, "action_names": None}


@pytest.mark.parametrize(
    "limit",
    [
        {"max_episode_steps": 12},
        {"max_episode_steps": 48, "kwargs": {"frameskip": 1}},
    ],
)
def test_an_atari_id_keeps_its_actions_and_step_limit(registered, limit):
    kwargs = {"game": "breakout", "full_action_space": True} | limit.get("kwargs", {})
    simulator = make_simulator(registered(**limit | {"kwargs": kwargs}))
    assert (simulator.action_space.n, len(trajectory(simulator, 0, 99))) == (18, 13)


def test_an_atari_mode_is_not_dropped_silently(registered):
    with pytest.raises(InputError, match="sets mode"):
        make_simulator(registered(kwargs={"game": "breakout", "mode": 4}))


def test_atari_in_colour_is_an_image_with_three_channels_a_frame():
    simulator = make_simulator(Task("BreakoutNoFrameskip-v4", {"grayscale": False}))
    frames = trajectory(simulator, 0, 2)
    assert frames.shape[1:] == simulator.encoder.space.shape == (12, 84, 84)
    np.testing.assert_array_equal(frames[1, 3:], frames[2, :-3])
    assert not frames[:, :, :10].any()
    assert (frames[:, 9] != frames[:, 11]).any()
