import json

import numpy as np
import pandas as pd
import pytest
from helpers import REACH, flat_arrays, play
from retraining import dataset_of

from r2rise.attribution.logged import is_signal, rollouts_agree
from r2rise.data.store import Episode
from r2rise.environments import Task
from r2rise.errors import InputError
from r2rise.learners import OnePolicy
from r2rise.scoring import critic
from r2rise.scoring.logged import LoggedScorer
from r2rise.scoring.outcomes import logged_rewards


def walks(count=100, frames=20, seed=0):
    """Random steps left and right. The outcome is where a walk ends, so a step's true advantage is the step."""
    steps = np.random.default_rng(seed).choice([-1, 1], (count, frames))
    places = (steps.cumsum(axis=1) - steps).astype(np.float32)
    rewards = np.where(np.arange(frames) == frames - 1, steps.sum(axis=1, keepdims=True), 0.0)
    return [Episode(p[:, None], (s > 0).astype(int), r) for p, s, r in zip(places, steps, rewards, strict=True)]


def leaning(right):
    return OnePolicy(lambda observations: np.tile([1 - right, right], (len(observations), 1)))


def test_gae_by_hand():
    rewards, values, ends = np.array([1.0, 0, 2, 5]), np.array([2.0, 1, 3, 4]), np.array([3, 4])
    assert critic.sums_ahead(rewards, ends, 1).tolist() == [3, 2, 2, 5]
    # The errors of one step are 0, 2, -1 and 1.
    assert critic.generalised_advantages(rewards, values, ends, 0.5).tolist() == [0.75, 1.5, -1, 1]


def scores(scorer, policies):
    return np.vstack([scorer.score(policy, np.zeros((1, 0))).returns for policy in policies])


def has_signal(returns):
    return rollouts_agree(returns - returns.mean(axis=0))["low"] > 0


def test_a_policys_score_is_what_it_would_add_to_the_outcome(tmp_path):
    logs = dataset_of(tmp_path, walks())
    scorer = LoggedScorer(logs, demos=logs)
    returns = scores(scorer, map(leaning, (0.1, 0.4, 0.6, 0.9)))
    assert returns.shape == (4, scorer.columns(0))
    # Each of 20 steps gains 2 by going right.
    np.testing.assert_allclose(np.diff(returns.mean(axis=1)), 40 * np.array([0.3, 0.2, 0.3]), rtol=0.25)
    assert has_signal(returns)


def test_adding_the_same_to_every_outcome_changes_nothing(tmp_path):
    logs = dataset_of(tmp_path, walks())
    shifted = logs.rewards + 1000 * np.isin(np.arange(len(logs)), logs.episode_ends - 1)
    found = [critic.net_rewards(logs.state, rewards, logs.episode_ends) for rewards in (logs.rewards, shifted)]
    np.testing.assert_allclose(*found, atol=1e-3)


def test_a_state_that_only_names_its_rollout_gets_no_critic_and_actions_still_count(tmp_path):
    names = np.random.default_rng(1).normal(size=(100, 1, 6)).astype(np.float32).repeat(20, axis=1)
    logs = dataset_of(tmp_path, [e._replace(observations=name) for e, name in zip(walks(), names, strict=True)])
    assert not critic.state_predicts(
        logs.state, critic.sums_ahead(logs.rewards, logs.episode_ends, 1), logs.episode_ends
    )
    returns = scores(LoggedScorer(logs, demos=logs), map(leaning, (0.1, 0.4, 0.6, 0.9)))
    assert (np.diff(returns.mean(axis=1)) > 0).all()
    assert has_signal(returns)


def slides(push, sign, seed):
    """A point is moved by `sign` times its action, from a random start. The outcome is where it ends."""
    rng = np.random.default_rng(seed)
    actions = rng.uniform(-push, push, (100, 10, 1)).astype(np.float32)
    places = rng.normal(size=(100, 1, 1)).astype(np.float32) + sign * (actions.cumsum(axis=1) - actions)
    rewards = np.where(np.arange(10) == 9, places[:, -1] + sign * actions[:, -1], 0.0)
    return list(map(Episode, places, actions, rewards))


@pytest.mark.parametrize("sign", [1, -1])
def test_demonstrations_without_rewards_show_what_the_rollouts_never_tried(tmp_path, sign):
    logs = dataset_of(tmp_path / "logs", slides(0, sign, 0))
    demos = dataset_of(tmp_path / "demos", [episode[:2] for episode in slides(0.5, sign, 1)])
    pushing = [OnePolicy(lambda seen, push=push: np.full((len(seen), 1), push)) for push in (0, 0.1, 1e30, 0.5)]
    still, gentle, wild, hardest = scores(LoggedScorer(logs, demos=demos), pushing).mean(axis=1)
    assert gentle - still == pytest.approx(sign * 10 * 0.1, rel=0.3)
    assert wild == pytest.approx(hardest)


def test_an_outcome_that_is_a_sum_is_paid_where_it_was_earned(tmp_path):
    logs = dataset_of(tmp_path, walks())
    ends, earned = logs.episode_ends, logs.state[:, 0]
    np.testing.assert_array_equal(critic.paid_where_earned(logs.state, logs.rewards, ends), logs.rewards)
    outcomes = np.zeros(len(logs))
    outcomes[ends - 1] = earned.reshape(100, 20).sum(axis=1)
    paid = critic.paid_where_earned(logs.state, outcomes, ends)
    np.testing.assert_allclose(paid.reshape(100, 20).sum(axis=1), outcomes[ends - 1], atol=1e-2)
    assert np.corrcoef(np.delete(paid, ends - 1), np.delete(earned, ends - 1))[0, 1] > 0.99


def test_outcomes_that_ignore_the_actions_seldom_look_like_signal(tmp_path):
    alarms = 0
    for seed in range(20):
        episodes = [e._replace(rewards=o.rewards) for e, o in zip(walks(40, 10), walks(40, 10, seed + 1), strict=True)]
        logs = dataset_of(tmp_path / str(seed), episodes)
        alarms += has_signal(scores(LoggedScorer(logs, demos=logs), map(leaning, (0.1, 0.5, 0.9))))
    assert alarms <= 2


@pytest.mark.parametrize(("noise", "reliability", "signal"), [(2, 20 / 24, True), (6, 20 / 56, False)])
def test_a_preference_that_is_real_but_mostly_luck_is_not_signal(noise, reliability, signal):
    rng = np.random.default_rng(0)
    found = rollouts_agree(rng.normal(size=(2000, 1)) + noise * rng.normal(size=(2000, 20)))
    assert found["low"] > 0
    assert found["mean"] == pytest.approx(reliability, abs=0.05)
    assert is_signal(found) == signal


def ten(folder, rewards=None, **labels):
    """Ten rollouts of two frames."""
    episodes = [
        Episode(np.zeros((2, 1), np.float32), np.array([0, 1]), rewards and np.array(rewards(i), float))._replace(
            labels={name: label(i) for name, label in labels.items()}
        )
        for i in range(10)
    ]
    return dataset_of(folder, episodes)


ODD = [0, 0, 0, 1] * 5


@pytest.mark.parametrize(
    ("logged", "outcomes", "metric"),
    [
        ({"rewards": lambda i: [0, i % 2]}, None, "return"),
        ({"rewards": lambda i: [i % 2, -3]}, None, "reward.max"),
        ({"success": lambda i: str(i % 2)}, None, "return"),
        ({"rewards": lambda i: [0, 0], "success": lambda i: str(i % 2)}, None, "return"),
        ({"rewards": lambda i: [i, i], "lifted": lambda i: str(bool(i % 2))}, None, "info.lifted"),
        ({"rewards": lambda i: [i, i], "result": lambda i: ["Failure", "Success"][i % 2]}, "result", "return"),
    ],
)
def test_outcomes_from_the_dataset(tmp_path, logged, outcomes, metric):
    assert logged_rewards(ten(tmp_path, **logged), outcomes, metric).tolist() == ODD


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("episode,outcome", lambda i: f"{i},{i % 2}"),
        ("\ufeffEpisode Index;Result", lambda i: f"{i};{i % 2},0"),
        ("success, episode, notes", lambda i: f"{['FALSE', 'TRUE'][i % 2]}, {i}, went on"),
        ("rollout\toutcome", lambda i: f"{i}\t{['fail', 'Success '][i % 2]}"),
    ],
)
def test_outcomes_from_a_csv_file_as_people_save_it(tmp_path, header, row):
    (tmp_path / "o.csv").write_text("\r\n".join([header, *map(row, reversed(range(10))), ""]))
    assert logged_rewards(ten(tmp_path), str(tmp_path / "o.csv")).tolist() == ODD


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        (range(1, 11), "line 11: there is no episode 10"),
        (range(9), "no outcome for episode 9"),
        ([*range(10), 4], "line 12: episode 4 already has another outcome"),
    ],
)
def test_a_csv_file_must_give_each_rollout_one_outcome(tmp_path, numbers, message):
    (tmp_path / "o.csv").write_text("episode,outcome\n" + "".join(f"{n},{i}\n" for i, n in enumerate(numbers)))
    with pytest.raises(InputError, match=message):
        logged_rewards(ten(tmp_path), str(tmp_path / "o.csv"))


@pytest.mark.parametrize(
    ("logged", "outcomes", "message"),
    [
        ({"day": str}, None, "they have no rewards.*columns are day"),
        ({"day": str}, "result", "'result' is neither a file nor a column"),
        ({"rewards": lambda i: [1, 2]}, None, "all have the outcome 3"),
        ({"result": lambda i: "maybe"}, "result", "no outcome for episode 0"),
    ],
)
def test_rollouts_without_usable_outcomes_are_refused(tmp_path, logged, outcomes, message):
    with pytest.raises(InputError, match=message):
        LoggedScorer(logs := ten(tmp_path, **logged), outcomes, demos=logs)


def test_a_study_with_no_environment_maps_what_a_simulator_would(folder):
    rng = np.random.default_rng(0)
    logs = play(Task(REACH), lambda env: int(rng.random() < 0.5), 100, seed=5)
    np.savez(folder.path / "logs.npz", **{k: v for k, v in flat_arrays(logs).items() if k != "rewards"})
    rows = "".join(f"{i},{episode.rewards.sum()}\n" for i, episode in enumerate(logs))
    (folder.path / "outcomes.csv").write_text(f"episode,outcome\n{rows}")
    del folder.settings["env"]
    folder.settings |= {"rollouts": "logs.npz", "outcomes": "outcomes.csv", "masks": 100}
    results = folder.path / "results" / "s" / "offline" / "toy_Linear"
    folder.run(*(results.relative_to(folder.path) / name for name in ("importance.csv", "summary.json")))
    summary, table = json.loads((results / "summary.json").read_text()), pd.read_csv(results / "importance.csv")
    assert (summary["map"]["signal"], summary["cost"]["episodes"]) == (True, 0)
    # The odd episodes walk to the wrong place.
    good, bad = table.groupby(table.episode % 2).score.mean()
    assert good > 0 > bad
