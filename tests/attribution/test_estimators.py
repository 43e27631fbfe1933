import numpy as np
import pytest
from helpers import records
from hypothesis import given
from hypothesis import strategies as st

from r2rise.attribution import masks as masking
from r2rise.data.snippets import Snippets
from r2rise.errors import InputError
from r2rise.pipeline.importance import fit_map
from r2rise.pipeline.verdict import judge_map
from r2rise.stats import mean_interval, rank_correlation, ranks, spread_ratio

MASKS = [[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 0]]
RETURNS = [10, 20, 60]


def world(seed, count=100, snippets=400, level=50, noise=0.3, memorised=0.0):
    """Snippets push a policy along 5 hidden directions; the return follows the first."""
    rng = np.random.default_rng(seed)
    push = np.random.default_rng(0).normal(size=(snippets, 5)) / snippets**0.5
    masks = np.array([masking.random_mask(snippets, level, seed, i) for i in range(count)])
    policies = (masks - masks.mean()) @ push
    agreement = policies @ push.T + memorised * masks + 0.01 * rng.normal(size=masks.shape)
    return masks, policies[:, 0] + noise * rng.normal(size=count), agreement, push[:, 0]


def fitted(estimator, *blocks):
    return fit_map(blocks, np.ones(blocks[0][1].masks.shape[1], int), estimator)


def test_rise_is_equation_3():
    # E[M] N = 0.5 x 3. Snippet 0 is kept with returns 10 and 20, snippet 1 with 10 and 60, snippet 2 with 20 and 60.
    assert fitted("rise", (50, records(MASKS, RETURNS))).score == pytest.approx([30 / 1.5, 70 / 1.5, 80 / 1.5, 0])


def test_banzhaf_is_the_mean_when_kept_minus_the_mean_when_dropped():
    assert fitted("banzhaf", (50, records(MASKS, RETURNS))).score == pytest.approx([15 - 60, 35 - 20, 40 - 10, 0])


def test_dropped_agreement_is_the_mean_a_frame_over_policies_that_never_saw_the_snippet():
    block = records([[1, 0], [1, 0], [1, 1]], RETURNS, [[9, 2], [9, 4], [9, 9]])
    found = fit_map([(50, block)], np.array([1, 2]), "covariance")
    np.testing.assert_allclose(found.dropped_agreement, [np.nan, 1.5])


@pytest.mark.parametrize("memorised", [0, 1])
def test_covariance_recovers_what_banzhaf_cannot(memorised):
    masks, returns, agreement, truth = world(1, memorised=memorised * 0.5)
    block = (50, records(masks, returns, agreement))
    assert rank_correlation(fitted("covariance", block).score, truth) > 0.85
    assert rank_correlation(fitted("banzhaf", block).score, truth) < 0.5


def test_covariance_is_in_return_units_and_its_errors_cover_the_truth():
    masks, returns, agreement, truth = world(2, count=400)
    found = fitted("covariance", (50, records(masks, 50 * returns, agreement)))
    assert np.polyfit(found.score, 50 * truth, 1)[0] == pytest.approx(1, abs=0.2)
    assert np.mean(np.abs(found.score - 50 * truth) < 2 * found.stderr) > 0.75


@pytest.mark.parametrize("estimator", ["covariance", "banzhaf"])
@given(shift=st.floats(-1e3, 1e3))
def test_a_level_cannot_pose_as_signal(estimator, shift):
    low, high = world(3, 12, 30, 10), world(4, 12, 30, 90)
    plain = fitted(estimator, (10, records(*low[:3])), (90, records(*high[:3])))
    shifted = fitted(estimator, (10, records(low[0], low[1] + shift, low[2] + 1)), (90, records(*high[:3])))
    np.testing.assert_allclose(shifted.score, plain.score, atol=1e-3)


@pytest.mark.parametrize(
    ("estimator", "count"), [("covariance", 100), ("covariance", 16), ("banzhaf", 30), ("rise", 30)]
)
def test_returns_unrelated_to_the_masks_give_signal_in_at_most_5_percent_of_200_runs(estimator, count):
    claims = 0
    for seed in range(200):
        masks, _, agreement, _ = world(seed, count, 100, memorised=0.05)
        returns = np.random.default_rng([seed, 1]).standard_t(3, count)
        claims += fitted(estimator, (50, records(masks, returns, agreement))).facts["signal"]
    assert claims <= 10


def test_the_held_out_interval_covers_the_correlation_on_new_masks():
    covered = 0
    for seed in range(20):
        found = fitted("covariance", (50, records(*world(seed, noise=0.5)[:3])))
        masks, returns, _, _ = world(seed + 100, 1000, noise=0.5)
        interval = found.facts["held_out"]["covariance"]
        assert found.facts["signal"]
        covered += interval["low"] < rank_correlation(masks @ found.score, returns) < interval["high"]
    assert covered >= 17


def test_a_failed_retrain_is_left_out_and_never_a_return_of_zero():
    masks, returns, agreement, _ = world(5, 30)
    broken = np.where(np.arange(30) < 3, np.nan, returns + 100)
    found = fitted("covariance", (50, records(masks, broken, agreement)))
    without = fitted("covariance", (50, records(masks[3:], returns[3:] + 100, agreement[3:])))
    np.testing.assert_array_equal(found.score, without.score)
    assert found.facts["failures"] == {"count": 3, "reasons": {"it broke": 3}, "suspect_snippets": []}
    with pytest.raises(InputError, match=r"30 of 30 retrains failed.*it broke"):
        fitted("covariance", (50, records(masks, returns * np.nan)))


@pytest.mark.parametrize(
    ("returns", "random_play", "one_mask", "problems"),
    [
        ("related", -9, [0, 0.1], set()),
        ("related", 0, [0, 0.1], {"untrained"}),
        ("equal", -9, [0, 0], {"all_equal"}),
        ("unrelated", -9, [-1, 0, 1], {"noise", "budget"}),
        ("unrelated", -9, [0, 0.1], {"budget"}),
    ],
)
def test_the_verdict_names_what_is_wrong(returns, random_play, one_mask, problems):
    masks, related, agreement, _ = world(6)
    scores = {"related": related, "equal": np.full(100, 0.1), "unrelated": np.random.default_rng(0).normal(size=100)}
    found = fitted("covariance", (50, records(masks, scores[returns], agreement)))
    verdict = judge_map(
        found, Snippets.cut(np.array([400]), 1), random_play + np.array([-0.1, 0.1] * 5), np.array(one_mask, float), 50
    )
    assert set(verdict["problems"]) == problems
    assert verdict["verdict"].startswith("The map has signal" if returns == "related" else "No detectable signal")
    assert found.score.any() == (returns != "equal")


@given(st.lists(st.integers(-3, 3), min_size=3, max_size=20, unique=False).filter(lambda values: len(set(values)) > 1))
def test_statistics_match_scipy(values):
    from scipy import stats

    values = np.array(values, float)
    np.testing.assert_allclose(ranks(values), stats.rankdata(values))
    interval = mean_interval(values)
    assert (interval["low"], interval["high"]) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_spread_ratio_against_the_f_table():
    # With 9 and 9 degrees of freedom, the table's 97.5% point is 4.026.
    expected = {"mean": 3, "low": 3 / 4.026**0.5, "high": 3 * 4.026**0.5}
    assert spread_ratio(3 * np.arange(10.0), np.append(np.arange(10.0), np.nan)) == pytest.approx(expected, rel=1e-3)
    assert spread_ratio(np.arange(10.0), np.ones(10))["mean"] is None
