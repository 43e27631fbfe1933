"""What a study plans to run: budgets, caps, stand-ins, groups and logged rollouts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from worlds import World

from r2rise.attribution.budget import Costs
from r2rise.attribution.design import designs
from r2rise.attribution.logged import rollouts_agree
from r2rise.config import Config
from r2rise.errors import InputError

CHEAP, SLOW = Costs(0.02, 0.01), Costs(700, 1)


def design(costs=CHEAP, **settings):
    return designs("env", {"bc": Config(**settings)}, {"bc": costs})["bc"]


def retrains(plan, *stages):
    return sum(batch.count for batch in plan.batches if not stages or batch.stage in stages)


@given(st.integers(40, 2000))
def test_curation_stays_within_its_budget(budget):
    assert 0.9 * budget <= retrains(design(curation={"budget": budget}), "search", "check") <= budget


@given(st.integers(4, 1200), st.sampled_from([None, 2, 30, 500]), st.sampled_from([0, 40, 300]), st.booleans())
def test_max_retrains_caps_the_whole_study(cap, masks, budget, curves):
    settings = {"masks": masks, "curation": {"budget": budget}, "curves": {} if curves else {"shares": []}}
    capped, free = design(max_retrains=cap, **settings), design(**settings)
    assert retrains(capped) <= cap
    assert retrains(capped) == retrains(free) or retrains(free) > cap - 6
    assert f"At most {retrains(capped):,} retrains" in capped.description


def test_cheap_training_buys_many_policies_and_few_episodes_unless_the_study_says_otherwise():
    plans = [design(CHEAP), design(SLOW), design(CHEAP, masks=30, episodes=7)]
    assert [(plan.batches[0].count, plan.batches[0].episodes) for plan in plans] == [(700, 1), (100, 20), (30, 7)]
    assert {batch.episodes for batch in plans[2].batches} == {7}


def test_every_retrain_follows_the_seeds():
    def seen(seed):
        world = World(30, lambda mask: mask[:10].sum())
        world.run(seeds=[seed], masks=10, paper_figures=True)
        trials = [batch.trials(world)(i) for batch in world.design.batches for i in range(batch.count)]
        return {trial.name for trial in trials}, {episode for trial in trials for episode in trial.episodes}

    for first, second in zip(seen(0), seen(1), strict=True):
        assert not first & second


def test_the_proof_shares_no_seed_with_the_search():
    world = World(30, lambda mask: mask[:10].sum())
    world.run(masks=10)
    seeds = {stage: set() for stage in ("map", "search", "check", "curves")}
    for batch in world.design.batches:
        for trial in map(batch.trials(world), range(batch.count)):
            seeds[batch.stage] |= {trial.name, *trial.episodes}
    assert sum(map(len, seeds.values())) == len(set().union(*seeds.values()))


@pytest.mark.parametrize(("cap", "runs"), [(None, 12), (6, 6), (9, 9), (100, 23)])
def test_a_stand_in_ranks_and_the_learner_only_checks(cap, runs):
    world = World(100, lambda mask: -50 * mask[3], 0.1, 0.1, others={"big:Policy": lambda mask: -20 * mask[3]})
    summary = world.run(learners="big:Policy", stand_in="bc", max_retrains=cap)
    assert summary["cost"]["learner_retrains"] == runs
    assert summary["curation"]["gain_over_all"]["mean"] == pytest.approx(20, abs=0.5)
    assert summary["map"]["lead"]["mean"] == pytest.approx(50, abs=1)
    assert summary["map"]["verdict"].startswith("For the stand-in, bc")
    assert summary["curation"]["verdict"].startswith("For the learner itself, big:Policy")


def accused(seed, harm, noise):
    """Three operators of ten episodes each, whose episodes differ by chance too. The second does `harm`."""
    group = np.arange(30) % 3
    quality = np.random.default_rng(seed).normal(size=30) - harm * (group == 1)
    world = World(30, lambda mask: quality[mask].mean(), noise, noise, groups=group)
    summary = world.run(groups="operator", max_retrains=24, seeds=[seed])
    assert summary["cost"]["retrains"] == 24
    return summary["groups"]["accused"]


@pytest.mark.parametrize("noise", [0.001, 0.3])
def test_the_failing_operator_is_named_within_24_retrains_and_equal_ones_are_not(noise):
    assert sum(accused(seed, 5, noise) == ["1"] for seed in range(50)) >= 45
    assert sum(accused(seed, 0, noise) != [] for seed in range(200)) <= 10


def test_a_groups_effect_is_what_adding_it_changes():
    group = np.repeat(["new", "old", "older"], [5, 20, 15])
    world = World(40, lambda mask: 7 * mask[:5].mean() - 4 * mask[25:].mean(), 0.3, 0.3, groups=group)
    assert world.run(groups="batch")["curation"]["adopted"]
    table = world.found("map").tables["groups.csv"]
    assert (table["group"].tolist(), table["episodes"].tolist()) == (["older", "old", "new"], [15, 20, 5])
    assert table["effect"] == pytest.approx([-4, 0, 7], abs=0.3)
    np.testing.assert_array_equal(world.found("curation").arrays["keep"], group != "older")


def test_too_many_groups_for_the_retrains_is_refused_with_the_number_needed():
    with pytest.raises(InputError, match="20 groups need at least 46 retrains"):
        World(40, lambda mask: 0, groups=np.arange(40) // 2).run(groups="day", max_retrains=24)


def test_logged_rollouts_claim_no_gain():
    plan = design(Costs(0.02, 0, "rollouts"))
    assert (set(plan.reductions), retrains(plan)) == ({"map", "ranking", "summary"}, 400)


def test_rollouts_with_outcomes_unrelated_to_their_actions_agree_by_chance_alone():
    def found(seed, related):
        rng = np.random.default_rng(seed)
        style, behaviour = rng.normal(size=(60, 3)), rng.normal(size=(3, 50))
        outcome = related * behaviour[0] + rng.normal(size=50)
        scores = (style - style.mean(axis=0)) @ behaviour * (outcome - outcome.mean())
        return rollouts_agree(scores)["low"] > 0

    assert sum(found(seed, 0) for seed in range(200)) <= 10
    assert sum(found(seed, 1) for seed in range(20)) >= 18
