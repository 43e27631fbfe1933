import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from r2rise.config import Config
from r2rise.config.environment import score_name
from r2rise.environments import Task, make_simulator
from r2rise.errors import InputError


class Scripted(gym.Env):
    """Gives these infos in turn, with their coverage as the reward."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, infos):
        self.infos = infos

    def reset(self, *, seed=None, options=None):
        self.left = list(self.infos)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        info = self.left.pop(0)
        return np.zeros(1, np.float32), info.get("coverage", 0), not self.left, False, info


def score(metric, *infos):
    simulator, slot = make_simulator(Task("scripted", {"infos": infos}, metric=metric, factory=Scripted)), np.array([0])
    totals = []
    for _ in range(2):
        simulator.reset(slot, slot)
        totals.append(sum(simulator.step(slot, slot).rewards[0] for _ in infos))
    assert totals[0] == totals[1]
    return totals[0]


@pytest.mark.parametrize("source", ["info.coverage", "reward"])
@pytest.mark.parametrize(("summary", "expected"), [("max", -0.1), ("last", -0.2), ("mean", -0.3)])
def test_a_numbers_best_last_and_mean(source, summary, expected):
    assert score(f"{source}.{summary}", *({"coverage": x} for x in (-0.6, -0.1, -0.2))) == pytest.approx(expected)


def test_a_number_is_never_taken_for_a_flag():
    with pytest.raises(InputError, match=r"such as 0\.23.*info\.coverage\.max"):
        score("info.coverage", {"coverage": 0.0}, {"coverage": 0.23})


@pytest.mark.parametrize("true", [True, np.True_, 1, np.float32(1), np.array([True])])
def test_a_flag_counts_at_any_step_even_if_it_is_set_only_on_success(true):
    assert score("info.success", {"success": true}, {"success": 0.0}) == 1
    assert score("info.success", {"grasp_success": True}, {"success": true}) == 1
    assert score("info.success", {"grasp_success": True}, {}) == 0


@pytest.mark.parametrize(
    ("metric", "info", "message"),
    [
        ("info.sucess", {"is_success": True}, r"Use info\.is_success"),
        ("info.cover.max", {"coverage": 1}, r"keys are \['coverage'\]"),
        ("info.x.last", {"x": float("nan")}, r"info\['x'\] is nan"),
        ("info.x", {"x": "failed"}, "is 'failed'"),
        ("info.x.max", {"x": np.ones(3)}, "one finite number"),
        ("nan_metric:score", {}, "nan_metric:score returned nan"),
    ],
)
def test_a_metric_that_gives_no_number_names_its_cause(tmp_path, monkeypatch, metric, info, message):
    (tmp_path / "nan_metric.py").write_text("def score(episode):\n    return float('nan')\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=message):
        score(metric, info)


def test_what_scores_are_called():
    names = {
        "return": "return",
        "info.is_success": "success rate",
        "info.coverage.last": "final coverage",
        "info.max": "max rate",
        "reward.max": "best reward",
        "my.metrics:max": "score",
    }
    assert {metric: score_name(Config(metric=metric).metric) for metric in names} == names
