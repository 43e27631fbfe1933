import numpy as np
import pytest
from report.studies import SNIPPET, dataset_in

from r2rise.data.snippets import Snippets
from r2rise.report.patterns import find_patterns, snippet_conditions, state_conditions

EPISODES, EACH = 40, 20
EPISODE = np.repeat(np.arange(EPISODES), EACH)
NAMES = list("abcdefghij")


def drifting(rng, *shape):
    """Values that an episode's snippets mostly share."""
    return rng.normal(size=(EPISODES, *shape))[EPISODE] + 0.3 * rng.normal(size=(len(EPISODE), *shape))


def test_episodes_that_differ_by_chance_are_rarely_explained():
    claims = {"by episode": 0, "as if independent": 0}
    for rng in map(np.random.default_rng, range(200)):
        order, conditions = drifting(rng), list(state_conditions(drifting(rng, 10), NAMES))
        claims["by episode"] += bool(find_patterns(order, conditions, EPISODE))
        if claims["as if independent"] < 10:
            claims["as if independent"] += bool(find_patterns(order, conditions, np.arange(len(order))))
    assert claims["by episode"] <= 6
    assert claims["as if independent"] == 10


@pytest.mark.parametrize("failing", [0.05, 0.5, 0.95])
def test_starts_that_fail_by_chance_are_rarely_explained(failing):
    claims = 0
    for rng in map(np.random.default_rng, range(100)):
        scores, conditions = 1.0 * (rng.random(100) > failing), state_conditions(rng.normal(size=(100, 10)), NAMES)
        claims += bool(find_patterns(scores, list(conditions), np.arange(100)))
    assert claims <= 4


def test_a_harmful_region_is_named_once_and_one_with_large_scores_of_both_signs_is_not():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(len(EPISODE), 10))
    states[:, 9] = 2 * states[:, 3]
    order = rng.normal(size=len(states)) * np.where(states[:, 5] > 0.67, 10, 1) - 3 * (states[:, 3] < -0.67)
    (found,) = find_patterns(order, list(state_conditions(states, NAMES)), EPISODE)
    assert found.condition.text == f"d is below {np.quantile(states[:, 3], 0.25):.3g}"
    assert found.among_worst == (states[np.argsort(order)[:200], 3] < np.quantile(states[:, 3], 0.25)).mean()
    assert order[found.example] == order[found.condition.holds].min()


@pytest.mark.parametrize(
    ("harmful", "text"),
    [
        (lambda snippets, actions: snippets.start >= 25, "They are in the last third of their episode"),
        (lambda snippets, actions: snippets.episode % 3 == 1, "Their group is “bo”"),
        (lambda snippets, actions: snippets.total(1 * (actions == 2)) >= 3, "Their commonest action is “right”"),
    ],
)
def test_a_phase_a_group_or_an_action_is_found(tmp_path, harmful, text):
    dataset = dataset_in(tmp_path, 60, discrete=True, operators=["ann", "bo", "cy"])
    snippets = Snippets.cut(dataset.episode_ends, SNIPPET)
    order = np.random.default_rng(0).normal(size=len(snippets)) - 4 * harmful(snippets, dataset.actions)
    found = find_patterns(order, list(snippet_conditions(dataset, snippets)), snippets.episode)
    assert [pattern.condition.text for pattern in found] == [text]


def test_equal_scores_explain_nothing():
    conditions = list(state_conditions(np.arange(100.0)[:, None], ["time"]))
    assert find_patterns(np.ones(100), conditions, np.arange(100)) == []
