import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.stats import norm
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from r2rise.environments import Task, make_simulator
from r2rise.errors import InputError
from r2rise.experts.saved_statistics import statistics_beside
from r2rise.experts.sb3_zip import load_sb3_zip

CAMERA, VECTOR = spaces.Box(0, 255, (36, 40, 3), np.uint8), spaces.Box(-1, 1, (2,))
PARTS = spaces.Dict([("z", VECTOR), ("side", spaces.Discrete(3)), ("a", spaces.Box(0, 9, (3,)))])


class Noise(gym.Env):
    action_space = spaces.Box(-9, 9, (2,))

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def trained(path, env="CartPole-v1", algorithm=PPO, **options):
    normalised = VecNormalize(DummyVecEnv([Task(env).make_env]), clip_obs=2)
    model = algorithm("MlpPolicy", normalised, n_steps=64, seed=0, device="cpu", **options).learn(64)
    model.save(path)
    return model, normalised


@pytest.mark.parametrize(
    ("algorithm", "env", "options"),
    [
        (
            PPO,
            "CartPole-v1",
            {"policy_kwargs": {"net_arch": {"pi": [7, 5, 3], "vf": [9]}, "activation_fn": torch.nn.ReLU}},
        ),
        (PPO, "Pendulum-v1", {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
        (A2C, "Pendulum-v1", {}),
    ],
)
def test_a_zip_acts_as_in_sb3_with_the_statistics_beside_it(tmp_path, algorithm, env, options):
    model, normalised = trained(tmp_path / "policy.zip", env, algorithm, **options)
    normalised.save(tmp_path / "vec_normalize.pkl")
    observations = np.random.default_rng(0).normal(size=(50, *normalised.observation_space.shape)).astype(np.float32)
    actions, log_probability = load_sb3_zip(tmp_path / "policy.zip", make_simulator(Task(env))).act(observations)
    expected = model.predict(normalised.normalize_obs(observations), deterministic=True)[0]
    np.testing.assert_allclose(actions, expected, atol=1e-6)
    assert np.isfinite(log_probability).all()


@pytest.mark.parametrize(
    ("kind", "space", "keys", "options"),
    [
        ("MlpPolicy", spaces.Box(0, 1, (10, 10, 2), np.uint8), None, {}),
        ("MlpPolicy", spaces.Box(0, 255, (8, 9), np.uint8), None, {}),
        ("MlpPolicy", spaces.Box(0, 255, (8, 9, 3), np.uint8), None, {}),
        ("MlpPolicy", spaces.MultiDiscrete([3, 4]), None, {}),
        ("CnnPolicy", CAMERA, None, {"features_extractor_kwargs": {"features_dim": 24}}),
        ("CnnPolicy", spaces.Box(0, 1, (1, 36, 36)), None, {"normalize_images": False}),
        ("MultiInputPolicy", PARTS, ["a", "z", "side"], {}),
        ("MultiInputPolicy", spaces.Dict(camera=CAMERA, joints=VECTOR), None, {}),
        ("flattened", PARTS, ["a", "z", "side"], {}),
        ("normalised", spaces.Dict(a=VECTOR, b=VECTOR), ["b", "a"], {}),
    ],
)
def test_a_zip_sees_observations_as_it_did_in_training(tmp_path, kind, space, keys, options):
    space.seed(0)
    env, raw = Noise(space), [space.sample() for _ in range(5)]
    shown = raw
    if kind == "flattened":
        env, kind = gym.wrappers.FlattenObservation(env), "MlpPolicy"
        shown = list(map(env.observation, raw))
    if kind == "normalised":
        env = VecNormalize(DummyVecEnv([lambda: Noise(space)]), norm_obs_keys=["b"])
        model = PPO("MultiInputPolicy", env, n_steps=8, batch_size=8, seed=0, device="cpu").learn(8)
        env.save(tmp_path / "vecnormalize.pkl")
        shown = list(map(env.normalize_obs, raw))
    else:
        model = PPO(kind, env, n_steps=8, batch_size=8, seed=0, device="cpu", policy_kwargs=options)
    model.save(tmp_path / "policy.zip")
    simulator = make_simulator(Task("noise", observation_keys=keys, factory=lambda: Noise(space)))
    actions = load_sb3_zip(tmp_path / "policy.zip", simulator)(simulator.encoder.encode_steps(raw))
    np.testing.assert_allclose(actions, [model.predict(one, deterministic=True)[0] for one in shown], atol=1e-6)


def test_a_saturated_action_is_as_likely_as_the_mean_beyond_it(tmp_path):
    model = PPO("MlpPolicy", "Pendulum-v1", device="cpu")
    torch.nn.init.zeros_(model.policy.action_net.weight)
    torch.nn.init.constant_(model.policy.action_net.bias, 5)
    model.save(tmp_path / "policy.zip")
    expert = load_sb3_zip(tmp_path / "policy.zip", make_simulator(Task("Pendulum-v1")))
    got = expert.log_probability(np.zeros((2, 3), np.float32), np.array([[2], [1]], np.float32))
    np.testing.assert_allclose(got, norm.logpdf([0, 4]), rtol=1e-5)


def test_only_a_policy_trained_under_vecnormalize_takes_statistics_and_it_needs_its_own(tmp_path):
    _, normalised = trained(best := tmp_path / "best_model.zip")
    with pytest.raises(InputError, match="trained under VecNormalize"):
        statistics_beside(best)
    (tmp_path / "CartPole-v1").mkdir()
    normalised.save(zoo := tmp_path / "CartPole-v1" / "vecnormalize.pkl")
    for steps in (64, 164):
        normalised.save(tmp_path / f"rl_model_vecnormalize_{steps}_steps.pkl")
    assert statistics_beside(best) == zoo
    assert statistics_beside(best.rename(tmp_path / "rl_model_64_steps.zip")).name.endswith("vecnormalize_64_steps.pkl")

    normalised.save(tmp_path / "vecnormalize.pkl")
    PPO("MlpPolicy", "CartPole-v1", n_steps=64, device="cpu").learn(64).save(tmp_path / "plain.zip")
    assert statistics_beside(tmp_path / "plain.zip") is None


def test_zips_that_cannot_be_used_are_refused_and_no_pickle_runs(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    path, cartpole = tmp_path / "policy.zip", make_simulator(Task("CartPole-v1"))
    DQN("MlpPolicy", "CartPole-v1", buffer_size=1).save(path)
    with pytest.raises(InputError, match="not a PPO or A2C"):
        load_sb3_zip(path, cartpole)
    PPO("MlpPolicy", "CartPole-v1", device="cpu").save(path)
    with pytest.raises(InputError, match="does not fit"):
        load_sb3_zip(path, make_simulator(Task("Acrobot-v1")))
    trained(path)
    (tmp_path / "vecnormalize.pkl").write_bytes(pickle.dumps(Marker()))
    with pytest.raises(InputError, match="cannot take observation statistics"):
        load_sb3_zip(path, cartpole)
    assert not (tmp_path / "ran").exists()
