import numpy as np
import pytest
import torch
from helpers import REACH, balance, play, retrainer, towards_zero
from stable_baselines3 import PPO

from r2rise.attribution.records import Trial
from r2rise.attribution.retrain import agreement
from r2rise.config.learners import BC
from r2rise.environments import Task
from r2rise.errors import InputError
from r2rise.learners import hardware, mlp, networks, training
from r2rise.learners.interface import Lesson, OnePolicy
from r2rise.learners.lean_ppo import LeanPPO

MLP = BC(steps=150).for_observations(images=False)
# On Reach the expert scores about -2.3, and a constant action about -20.
GOOD = -3.5


def halves(machine, count):
    return [Trial(np.random.default_rng(i).random(len(machine.snippets)) < 0.5, (i,)) for i in range(count)]


@pytest.mark.parametrize(
    ("learner", "kwargs", "settings"),
    [
        ("bc", {}, MLP),
        ("bc", {"kind": "dict"}, MLP),
        ("bc", {"continuous": True, "reach": 500.0}, MLP),
        ("bc", {"kind": "image"}, BC(steps=60, early_stop=0.1).for_observations(images=True)),
        ("bc", {"kind": "image", "continuous": True}, BC(steps=150, network="compact").for_observations(images=True)),
        ("imitation_bc", {}, MLP),
        ("imitation_bc", {"continuous": True}, MLP),
        ("imitation_bc", {"kind": "image"}, BC(steps=40).for_observations(images=True)),
        ("toy:Linear", {}, {}),
    ],
)
def test_learners_learn(tmp_path, learner, kwargs, settings):
    task = Task(REACH, kwargs)
    machine = retrainer(tmp_path, task, play(task, towards_zero, 30), learner, settings)
    assert machine.retrain(halves(machine, 1)).scores[0] > GOOD


@pytest.mark.parametrize("discrete", [True, False])
def test_written_out_gradients_equal_autograds(discrete):
    torch.manual_seed(0)
    layers = [
        (torch.randn(3, b, a, requires_grad=True), torch.randn(3, b, 1, requires_grad=True))
        for a, b in [(4, 6), (6, 5), (5, 2)]
    ]
    inputs, wanted = torch.randn(3, 4, 9), torch.randn(3, 2, 9).softmax(1)
    values = mlp.activations(layers, inputs)
    loss = (
        torch.nn.functional.cross_entropy(values[-1], wanted, reduction="sum")
        if discrete
        else ((values[-1] - wanted) ** 2).sum() / 2
    )
    loss.backward()
    gradients = [(torch.empty_like(weight), torch.empty_like(bias)) for weight, bias in layers]
    with torch.no_grad():
        mlp.backpropagate(
            layers, values, training.loss_gradient(values[-1], wanted, discrete=discrete, axis=1), gradients
        )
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


def test_stacked_networks_are_independent(tmp_path):
    hardware.make_repeatable()
    machine = retrainer(tmp_path, Task(REACH), play(Task(REACH), towards_zero, 10), "bc", MLP | {"steps": 30})
    trials = halves(machine, 7)
    np.testing.assert_allclose(
        machine.retrain(trials)[4:5].agreement, machine.retrain(trials[4:5]).agreement, atol=1e-3
    )


@pytest.mark.parametrize(
    ("learner", "kind", "settings"),
    [
        ("bc", "vector", MLP),
        ("bc", "image", BC(steps=3, network="compact").for_observations(images=True)),
        ("gail", "image", {"steps": 64, "envs": 2, "n_steps": 16, "batch_size": 16, "demo_batch_size": 8}),
    ],
)
def test_nothing_of_a_dropped_frame_reaches_the_policy(tmp_path, learner, kind, settings):
    hardware.make_repeatable()
    task = Task(REACH, {"kind": kind})
    first, second = play(task, towards_zero, 2)
    spoiled, outputs = second._replace(observations=second.observations + 99, actions=1 - second.actions), []
    for i, other in enumerate([second, spoiled]):
        policies = retrainer(tmp_path / str(i), task, [first, other], learner, settings).learner.fit(
            [Lesson(np.arange(20), 1, 2)]
        )
        outputs.append(policies.outputs(np.ascontiguousarray(first.observations)[None]))
    np.testing.assert_array_equal(*outputs)


def test_agreement_by_hand(tmp_path):
    (episode,) = play(Task(REACH), towards_zero, 1)
    machine = retrainer(
        tmp_path, Task(REACH), [episode._replace(actions=np.repeat([0, 1], [12, 8]))], "toy:Linear", {}, snippet=15
    )
    policy = OnePolicy(lambda observations: np.tile([0.36, 0.64], (len(observations), 1)))
    assert agreement(policy, machine.problem, machine.snippets)[0] == pytest.approx([12 * 0.6 + 3 * 0.8, 5 * 0.8])


def test_divergence_and_an_empty_mask_are_failures_that_spare_the_rest(tmp_path):
    episodes = play(Task(REACH), towards_zero, 10)
    machine = retrainer(tmp_path, Task(REACH), episodes, "bc", MLP)
    done = machine.retrain([Trial(np.zeros(40, bool), (0,)), *halves(machine, 1)])
    assert done.failure.tolist() == ["the mask keeps nothing", ""]
    assert np.isnan(done.scores[0])
    assert done.scores[1] > GOOD
    wild = retrainer(tmp_path, Task(REACH), episodes, "bc", MLP | {"lr": 1e30}).retrain(halves(machine, 2))
    assert np.isnan(wild.scores).all()
    assert "NaN" in wild.failure[0]


def test_a_learner_with_the_wrong_signature_is_told_the_right_one(tmp_path):
    with pytest.raises(InputError, match=r"must take \(observation_space, action_space, seed\)"):
        retrainer(tmp_path, Task(REACH), play(Task(REACH), towards_zero, 2), "toy:Linear", {"depth": 3})


@pytest.mark.parametrize("env", ["CartPole-v1", "LunarLanderContinuous-v3"])
def test_the_lean_ppo_update_equals_the_librarys(env):
    settings = {"n_steps": 96, "batch_size": 32, "n_epochs": 4, "ent_coef": 0.05, "learning_rate": 3e-3, "seed": 0}
    ours, theirs = (kind("MlpPolicy", env, device="cpu", **settings).learn(192).policy for kind in (LeanPPO, PPO))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=2e-4, rtol=0)


def test_gail_learns_from_the_demonstrations_and_not_from_surviving(tmp_path):
    hardware.make_repeatable()
    task, rng, scores = Task("CartPole-v1", max_episode_steps=200), np.random.default_rng(0), []
    for name, act in {"expert": balance, "random": lambda env: int(rng.integers(2))}.items():
        machine = retrainer(tmp_path / name, task, play(task, act, 30), "gail", {})
        done = machine.retrain(halves(machine, 1))
        scores.append(done.scores[0])
        assert done.curves[0, -1, 0] == 161_792
    assert scores[0] > 180
    assert scores[1] < 100  # a learner paid to survive reaches 200 from any demonstrations
