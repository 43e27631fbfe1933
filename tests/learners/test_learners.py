import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import REACH, balance, play, towards_zero
from retraining import dataset_of, fit, halves, retrainer_on
from stable_baselines3 import PPO

from r2rise.environments import Task, make_simulator
from r2rise.learners import OnePolicy, heads, mlp, networks
from r2rise.learners.lean_ppo import LeanPPO

MLP = {"steps": 150}
TINY_GAIL = {"steps": 64, "envs": 2, "n_steps": 16, "batch_size": 16, "demo_batch_size": 8}
# On Reach the expert scores about -2.3, and a constant action about -20.
GOOD = -3.5


@pytest.mark.parametrize(
    ("learner", "kwargs", "settings"),
    [
        ("bc", {}, MLP),
        ("bc", {}, MLP | {"history": 2, "chunk": 3, "execute": 1}),
        ("bc", {"kind": "dict"}, MLP),
        ("bc", {"continuous": True, "reach": 500.0}, MLP),
        ("bc", {"kind": "image"}, {"steps": 60, "early_stop": 0.1}),
        ("bc", {"kind": "image", "continuous": True}, {"steps": 150, "network": "compact"}),
        ("imitation_bc", {}, MLP),
        ("imitation_bc", {"continuous": True}, MLP),
        ("imitation_bc", {"kind": "image"}, {"steps": 40}),
        ("toy:Linear", {}, {}),
    ],
)
def test_learners_learn(tmp_path, learner, kwargs, settings):
    task = Task(REACH, kwargs)
    machine = retrainer_on(tmp_path, task, play(task, towards_zero, 30), learner, **settings)
    assert machine.retrain(halves(machine, 1)).scores[0] > GOOD


@pytest.mark.parametrize(
    ("kind", "plain_loss"),
    [
        (heads.CrossEntropy, lambda outputs, wanted: -outputs.log_softmax(2) * wanted),
        (heads.SquaredError, lambda outputs, wanted: (outputs - wanted) ** 2 / 2),
        (heads.AbsoluteError, lambda outputs, wanted: (outputs - wanted).abs()),
    ],
)
def test_written_out_gradients_equal_autograds(kind, plain_loss):
    torch.manual_seed(0)
    layers = [
        (torch.randn(3, b, a, requires_grad=True), torch.randn(3, b, 1, requires_grad=True))
        for a, b in [(4, 6), (6, 5), (5, 8)]
    ]
    inputs, wanted, valid = torch.randn(3, 4, 9), torch.randn(3, 4, 2, 9).softmax(2), torch.rand(3, 4, 9).round()
    values, head = mlp.activations(layers, inputs), kind(steps=4, width=2)
    loss = (plain_loss(values[-1].view(wanted.shape), wanted) * valid[:, :, None]).sum()
    loss.backward()
    gradients = [(torch.empty_like(weight), torch.empty_like(bias)) for weight, bias in layers]
    with torch.no_grad():
        mlp.backpropagate(layers, values, head.gradient(values[-1], wanted.flatten(1, 2), valid), gradients)
        torch.testing.assert_close(head.loss(values[-1], wanted.flatten(1, 2), valid), loss)
    torch.testing.assert_close(gradients, [(weight.grad, bias.grad) for weight, bias in layers])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(5, 4, 84, 84), (1, 3, 37, 50), (2, 1, 9, 7)])
def test_a_networks_input_equals_the_plain_arithmetic(shape, dtype):
    images = torch.from_numpy(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
    for given in (images.clone(), images.float(), images.contiguous(memory_format=torch.channels_last)):
        values = networks.as_input(given, dtype)
        torch.testing.assert_close(values, (images / 255).to(dtype))
        assert values.is_contiguous(memory_format=torch.channels_last)
        motion = torch.cat([4 * images.float().diff(dim=1), images[:, -1:]], dim=1)
        torch.testing.assert_close(networks.as_input(given, dtype, motion=True), (motion / 255).to(dtype))
        assert (given == images).all()


@pytest.mark.parametrize("settings", [{}, {"history": 2, "chunk": 4, "loss": "flow"}])
def test_stacked_networks_are_independent(tmp_path, settings):
    task = Task(REACH, {"continuous": bool(settings)})
    machine = retrainer_on(tmp_path, task, play(task, towards_zero, 10), steps=30, **settings)
    trials = halves(machine, 7)
    together, alone = machine.retrain(trials)[4:5], machine.retrain(trials[4:5])
    np.testing.assert_allclose(together.agreement, alone.agreement, atol=1e-3)
    np.testing.assert_allclose(together.returns, alone.returns, atol=1e-3)


def loosely_bounded(env, bound=np.inf):
    """A wrapper that gives Reach a float64 action space with next to no bounds."""
    env.action_space = spaces.Box(-bound, bound, (1,), np.float64)
    return env


def loose_task(kind="vector", **kwargs):
    return Task(REACH, {"kind": kind, "continuous": True}, [(f"{__name__}:loosely_bounded", kwargs)])


@pytest.mark.parametrize(
    ("learner", "task", "settings"),
    [
        ("bc", Task(REACH), MLP),
        ("bc", Task(REACH, {"kind": "image"}), {"steps": 3, "network": "compact"}),
        ("gail", Task(REACH, {"kind": "image"}), TINY_GAIL),
        ("bc", loose_task(), MLP),
        ("bc", loose_task(bound=1000), MLP),
        ("bc", loose_task(), MLP | {"history": 3, "chunk": 4, "relative_to": [0], "loss": "l1"}),
        ("bc", loose_task(), MLP | {"history": 3, "chunk": 4, "loss": "flow"}),
        ("bc", loose_task("image"), {"steps": 3, "network": "compact", "history": 2, "chunk": 4, "early_stop": 0.1}),
        ("imitation_bc", loose_task(), {"steps": 5}),
        ("gail", loose_task(), TINY_GAIL),
    ],
)
def test_nothing_of_a_dropped_frame_reaches_the_policy(tmp_path, learner, task, settings):
    episodes = play(task, towards_zero, 3)
    dropped = np.isin(np.arange(60), [0, 7, 8, 9, 19, 33, *range(40, 60)])
    spoiled = []
    for episode, gone in zip(episodes, dropped.reshape(3, 20), strict=True):
        observations, actions = episode.observations.copy(), episode.actions.copy()
        observations[gone] += 99
        actions[gone] = 1 - actions[gone] if actions.ndim == 1 else 900
        spoiled.append(episode._replace(observations=observations, actions=actions))
    clean, dirty = (dataset_of(tmp_path / str(i), each, task) for i, each in enumerate([episodes, spoiled]))
    policies = [
        fit(each, learner, np.flatnonzero(~dropped), simulator=make_simulator(task), **settings)
        for each in (clean, dirty)
    ]
    predictions = [policy.predictions(clean) for policy in policies]
    assert np.ptp(predictions[0]) > 0
    np.testing.assert_array_equal(*predictions)


def test_a_float64_action_space_is_learned_and_played(tmp_path):
    machine = retrainer_on(tmp_path, loose_task(), play(loose_task(), towards_zero, 30), **MLP)
    assert machine.retrain(halves(machine, 1)).scores[0] > GOOD


def test_agreement_by_hand(tmp_path):
    seen = np.zeros((20, 2), np.float32)
    choices = dataset_of(tmp_path / "choices", [(seen, np.repeat([0, 1], [12, 8]))])
    policy = OnePolicy(lambda observations: np.tile([0.36, 0.64], (len(observations), 1)))
    assert policy.agreement(choices)[0] == pytest.approx([0.6] * 12 + [0.8] * 8)
    # The variance is 9, so an error of 6 counts -log(1 + 36 / 18).
    forces = dataset_of(tmp_path / "forces", [(seen, np.repeat([[-3.0], [3.0]], 10, axis=0))])
    policy = OnePolicy(lambda observations: np.full((len(observations), 1), 3.0))
    assert policy.agreement(forces)[0] == pytest.approx([-np.log(3)] * 10 + [0] * 10)


@pytest.mark.parametrize("reading", [9999, 3e38])
@pytest.mark.parametrize("continuous", [False, True])
def test_a_wild_frame_spoils_only_its_own_agreement(tmp_path, reading, continuous):
    task = loose_task() if continuous else Task(REACH)
    episodes = play(task, towards_zero, 10)
    clean = dataset_of(tmp_path / "clean", episodes, task)
    episodes[9].observations[3] = reading
    if continuous:
        episodes[9].actions[4] = reading
    policy = fit(clean, steps=50)
    before, after = policy.agreement(clean)[0], policy.agreement(dataset_of(tmp_path / "wild", episodes, task))[0]
    assert np.isfinite(after).all()
    np.testing.assert_allclose(np.delete(after, [183, 184]), np.delete(before, [183, 184]), rtol=0.2)


@pytest.mark.parametrize("env", ["CartPole-v1", "LunarLanderContinuous-v3"])
def test_the_lean_ppo_update_equals_the_librarys(env):
    settings = {"n_steps": 96, "batch_size": 32, "n_epochs": 4, "ent_coef": 0.05, "learning_rate": 3e-3, "seed": 0}
    ours, theirs = (kind("MlpPolicy", env, device="cpu", **settings).learn(192).policy for kind in (LeanPPO, PPO))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=2e-4, rtol=0)


def test_gail_learns_from_the_demonstrations_and_not_from_surviving(tmp_path):
    task, rng, scores = Task("CartPole-v1", max_episode_steps=200), np.random.default_rng(0), []
    for name, act in {"expert": balance, "random": lambda env: int(rng.integers(2))}.items():
        machine = retrainer_on(tmp_path / name, task, play(task, act, 30), "gail")
        done = machine.retrain(halves(machine, 1))
        scores.append(done.scores[0])
        assert done.curves[0, -1, 0] == 161_792
    assert scores[0] > 180
    assert scores[1] < 100  # a learner paid to survive reaches 200 from any demonstrations
