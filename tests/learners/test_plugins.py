import re

import numpy as np
import pytest
from helpers import REACH, ROOT, play, towards_zero
from retraining import build, dataset_of, fit, halves, retrainer_on

from r2rise.environments import Task
from r2rise.errors import InputError
from r2rise.learners import Lesson

KEPT = np.array([0, 1, 3, 4, 5, 6])


@pytest.fixture
def numbered(tmp_path):
    """Episodes of 4 and 3 frames. An observation is its frame's number, and an action that plus 0.5."""
    frames = np.arange(7, dtype=np.float32)[:, None]
    return dataset_of(tmp_path, [(part, part + 0.5) for part in np.split(frames, [4])])


class Plain:
    def __init__(self, observation_space, action_space, seed):
        self.history = ["a training log, as Keras keeps"]

    def fit(self, observations, actions):
        pass

    def predict(self, observations):
        return observations


def test_a_class_can_receive_unbroken_pieces(numbered):
    given = []

    class ByEpisode(Plain):
        def fit_episodes(self, pieces):
            given.extend((p.episode, p.start, p.observations[:, 0].tolist(), p.actions[:, 0].tolist()) for p in pieces)

    assert fit(numbered, ByEpisode, KEPT).predictions(numbered).ravel().tolist() == list(range(7))
    assert given == [(0, 0, [0, 1], [0.5, 1.5]), (0, 3, [3], [3.5]), (1, 0, [4, 5, 6], [4.5, 5.5, 6.5])]


def test_a_class_can_receive_windows_and_give_chunks(numbered):
    given = {}

    class ByWindow:
        history, chunk = 2, 2

        def __init__(self, observation_space, action_space, seed):
            pass

        def fit_windows(self, observations, actions, valid):
            given.update(observations=observations[..., 0].tolist(), actions=actions[..., 0].tolist(), valid=valid)

        def predict(self, observations):
            return observations + 100

    policy = fit(numbered, ByWindow, KEPT)
    assert given["observations"] == [[0, 0], [0, 1], [3, 3], [4, 4], [4, 5], [5, 6]]
    assert given["actions"] == [[0.5, 1.5], [1.5, 1.5], [3.5, 3.5], [4.5, 5.5], [5.5, 6.5], [6.5, 6.5]]
    assert given["valid"][:, 1].tolist() == [True, False, False, True, True, False]
    act = policy.start(np.zeros((1, 1), int))
    assert [act(np.full((1, 1, 1), step), np.ones((1, 1), bool)).item() for step in range(4)] == [100, 100, 101, 102]


class Totalling(Plain):
    """Its action is the sum of its episode's observations so far."""

    def fit(self, observations, actions):
        self.totals = {}

    def predict(self, observations, episodes, starts):
        for observation, episode, start in zip(observations, episodes, starts, strict=True):
            self.totals[episode] = observation + (0 if start else self.totals[episode])
        return [self.totals[episode] for episode in episodes]


def test_a_stateful_policy_is_told_each_rows_episode_and_when_it_starts(numbered):
    policy = fit(numbered, Totalling)
    assert policy.predictions(numbered).ravel().tolist() == [0, 1, 3, 6, 4, 9, 15]
    assert policy.agreement(numbered)[0].argmin() == 6
    for _ in range(2):
        act, seen = policy.start(np.zeros((1, 3), int)), np.array([[[1.0], [10.0], [100.0]]])
        act(seen, np.array([[True, True, True]]))
        assert act(seen, np.array([[False, True, True]]))[0, 1:, 0].tolist() == [20, 200]


def test_an_attribute_called_history_does_not_make_windows(numbered):
    assert fit(numbered, Plain).predictions(numbered).ravel().tolist() == list(range(7))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"__init__": lambda self: None}, r"must take \(observation_space, action_space, seed\)"),
        ({"predict": lambda self, observations: np.zeros(3)}, r"gave shape \(3,\) where \(7, 1\) is needed"),
        ({"fit_windows": lambda self, *windows: None}, "whole numbers from 1 for history"),
        ({"predict": lambda self, observations, starts: None}, r"takes \(observations, episodes, starts\)"),
    ],
)
def test_a_class_of_the_wrong_shape_is_told_the_right_one(numbered, members, message):
    with pytest.raises(InputError, match=message):
        build(numbered, type("Wrong", (Plain,), members)).fit([Lesson(KEPT, 0, 0)]).agreement(numbered)


def test_the_documented_examples_learn(tmp_path):
    text, examples = (ROOT / "docs" / "plugins.md").read_text(), {}
    assert (ROOT / "docs" / "examples" / "forest.py").read_text() in text
    for code in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(code, examples)
    task = Task(REACH, {"continuous": True})
    for name in ("Forest", "NearestChunk", "Smoothed"):
        machine = retrainer_on(tmp_path / name, task, play(task, towards_zero, 30), examples[name])
        assert machine.retrain(halves(machine, 1)).scores[0] > -4
