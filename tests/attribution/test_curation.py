"""The search, the race and the check, in worlds where the best set is known."""

import json

import numpy as np
import pytest
from worlds import World, records

from r2rise.attribution import refinement
from r2rise.attribution.curation import Check
from r2rise.attribution.steps import Finding

QUICK = {"curves": {"shares": [30, 70], "repeats": 3}, "controls": 0}


def check(chosen, everything, random):
    masks = [[1, 0, 1], [1, 1, 1], [0, 1, 1]] * len(chosen)
    done = records(masks, np.column_stack([chosen, everything, random]).ravel())
    return Check(len(chosen), 0, 1).judge(np.array([True, False, True]), [done])


def operators(bad, seed=0, **options):
    """The score falls with the bad share of the data, and policies that score well disagree with the bad snippets."""
    rng = np.random.default_rng(seed)

    def agreement(masks, scores):
        return np.outer(-(masks & bad).sum(1) / masks.sum(1).clip(1), 2 * bad - 1) * -1 + 0.004 * rng.normal(
            size=masks.shape
        )

    return World(len(bad), lambda mask: -300 * (mask & bad).sum() / mask.sum(), agreement=agreement, **options)


def test_a_reliable_gain_is_adopted():
    found = check([11, 12, 13, 14], [1, 3, 3, 3], [2, 2, 2, 2])
    assert found.arrays["keep"].tolist() == [True, False, True]
    # Differences of 10, 9, 10 and 11 have a standard error of 0.408, and t is 3.182.
    assert found.facts["gain_over_all"] == pytest.approx({"mean": 10, "low": 8.701, "high": 11.299}, abs=1e-3)


@pytest.mark.parametrize("chosen", [[9, -5, 6, -4], [0, 0, 0, 0], [-3, -3, -4, -4], [5, 6, 5, np.nan]])
def test_everything_is_kept_unless_the_gain_is_reliable(chosen):
    found = check(chosen, [0] * 4, [0] * 4)
    assert found.arrays["keep"].all()
    assert found.facts["verdict"].startswith("Keep everything")


def test_a_gain_that_random_sets_share_is_not_credited_to_the_choice():
    assert "may come from less data" in check([5, 6, 5, 6], [0] * 4, [6, 5, 6, 5]).facts["verdict"]


def test_a_step_that_lowers_the_return_is_halved():
    rng = np.random.default_rng(0)
    found = Finding({"standouts": []}, {"score": rng.normal(size=100), "kept_share": np.full(100, 0.5)})
    good, bad = (
        records(rng.random((40, 100)) < 0.5, mean + rng.normal(size=40), rng.normal(size=(40, 100))) for mean in (0, -5)
    )
    start, whole, halved = (refinement.logits_after(found, rounds) for rounds in ([], [good], [good, bad]))
    np.testing.assert_allclose(halved, (start + whole) / 2)


@pytest.mark.parametrize(("share", "most_lost"), [(0.02, 0.04), (0.1, 0.1), (0.4, 0.2)])
def test_the_cut_follows_how_much_is_bad(share, most_lost):
    lost = []
    for seed in range(5):
        bad = np.random.default_rng(seed).permutation(300) < 300 * share
        world = operators(bad, seed)
        assert world.run(seeds=[seed], **QUICK)["curation"]["adopted"]
        keep = world.found("curation").arrays["keep"]
        assert keep[bad].mean() < 0.2
        lost.append(1 - keep[~bad].mean())
    assert np.median(lost) <= most_lost


@pytest.mark.parametrize("settings", [{}, {"max_retrains": 40}, {"max_retrains": 200}], ids=str)
def test_one_ruinous_snippet_is_all_that_goes(settings):
    world = World(200, lambda mask: 500 - 490 * mask[65])
    world.run(**settings)
    assert np.flatnonzero(~world.found("curation").arrays["keep"]).tolist() == [65]


def test_the_signal_that_helps_wins_and_all_results_follow_it():
    noise = np.random.default_rng(0).random(1000)
    world = World(1000, lambda mask: -100 * noise[mask].mean(), 2, expert_log_probability=-noise)
    summary = world.run(masks=20, **QUICK)
    assert (summary["ranking"]["signal_name"], summary["map"]["signal"]) == ("expert", True)
    rank, keep = world.found("ranking").tables["ranking.csv"]["rank"], world.found("curation").arrays["keep"]
    np.testing.assert_array_equal(rank, 1 + noise.argsort().argsort())
    np.testing.assert_array_equal(keep, rank <= 300)
    curves = {(row["line"], row["percent_kept"]): row["mean"] for row in world.found("curves").facts["rows"]}
    assert [curves[line, 30] for line in ("most", "random", "least")] == pytest.approx([-15, -50, -85], abs=5)


def test_when_nothing_beats_all_the_data_the_smallest_share_that_loses_nothing_is_given():
    world = World(200, lambda mask: -5 * max(115 - mask.sum(), 0), 0.3, 0.3)
    found = [world.run(seeds=[seed], **QUICK)["curation"] for seed in range(5)]
    assert not any(each["adopted"] for each in found)
    assert np.median([each["smallest_lossless_share"] for each in found]) == 0.6


def test_a_decided_check_stops_early_and_an_open_one_goes_on():
    def repeats(gain):
        candidate, plan = np.arange(50) > 0, Check(10, 0, 1)
        masks = [plan.trials(candidate, [])(i).mask for i in range(15)]
        first = records(masks, np.column_stack([gain, np.zeros(5), np.zeros(5)]).ravel())
        return 5 + sum(plan.trials(candidate, [first])(i).mask.any() for i in range(15)) // 3

    assert [repeats(np.array([-1, 0, 1, 2, -2]) + shift) for shift in (-1, 1, 10)] == [5, 10, 5]


def test_where_only_the_seeds_matter_at_most_5_percent_of_studies_claim_anything():
    def agreement(masks, scores):
        # Lucky policies agree with some snippets more, as they do in real runs.
        return np.outer(np.nan_to_num(scores), np.linspace(-1, 1, 40)) + masks + rng.normal(size=masks.shape)

    rng, claims = np.random.default_rng(0), 0
    for seed in range(200):
        world = World(40, lambda mask: 0, agreement=agreement)
        summary = world.run(seeds=[seed], masks=20, episodes=1, curation={"budget": 240}, **QUICK)
        claims += summary["map"]["signal"] or summary["curation"]["adopted"]
    assert claims <= 10


def test_a_learner_that_fails_on_all_the_data_still_gets_a_summary():
    world = World(60, lambda mask: np.nan if mask[7] else 1.0)
    summary = world.run(**QUICK)
    assert summary["map"]["failures"]["suspect_snippets"] == [7]
    json.dumps(summary, allow_nan=False)
