import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from worlds import World, fitted, halves, records

from r2rise.attribution.estimators import ESTIMATORS, Fit
from r2rise.attribution.holdout import FOLDS, Holdout
from r2rise.attribution.importance import fit_map
from r2rise.attribution.verdict import find_problems
from r2rise.data.snippets import Snippets
from r2rise.errors import InputError
from r2rise.stats import mean_interval, rank_correlation, ranks, spread_ratio

MASKS = [[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 0]]
RETURNS = [10, 20, 60]


def world(seed, count=100, snippets=400, level=50, noise=0.3, memorised=0.0):
    """Snippets push a policy along 5 hidden directions; the return follows the first."""
    rng = np.random.default_rng(seed)
    push = np.random.default_rng(0).normal(size=(snippets, 5)) / snippets**0.5
    masks = halves(snippets, count, seed, level)
    policies = (masks - masks.mean()) @ push
    agreement = policies @ push.T + memorised * masks + 0.01 * rng.normal(size=masks.shape)
    return masks, policies[:, 0] + noise * rng.normal(size=count), agreement, push[:, 0]


def test_rise_is_equation_3():
    # E[M] N = 0.5 x 3. Snippet 0 is kept with returns 10 and 20, snippet 1 with 10 and 60, snippet 2 with 20 and 60.
    assert fitted("rise", (50, records(MASKS, RETURNS))).arrays["score"] == pytest.approx(
        [30 / 1.5, 70 / 1.5, 80 / 1.5, 0]
    )


def test_banzhaf_is_the_mean_when_kept_minus_the_mean_when_dropped():
    assert fitted("banzhaf", (50, records(MASKS, RETURNS))).arrays["score"] == pytest.approx(
        [15 - 60, 35 - 20, 40 - 10, 0]
    )


def test_dropped_agreement_is_the_mean_a_frame_over_policies_that_never_saw_the_snippet():
    block = records([[1, 0], [1, 0], [1, 1]], RETURNS, [[9, 2], [9, 4], [9, 9]])
    found = fit_map(lambda: [(50, block)], np.array([1, 2]), "covariance")
    np.testing.assert_allclose(found.arrays["dropped_agreement"], [np.nan, 1.5])


@pytest.mark.parametrize("memorised", [0, 1])
def test_covariance_recovers_what_banzhaf_cannot(memorised):
    masks, returns, agreement, truth = world(1, memorised=memorised * 0.5)
    block = (50, records(masks, returns, agreement))
    assert rank_correlation(fitted("covariance", block).arrays["score"], truth) > 0.85
    assert rank_correlation(fitted("banzhaf", block).arrays["score"], truth) < 0.5


def test_covariance_is_in_return_units_and_its_errors_cover_the_truth():
    masks, returns, agreement, truth = world(2, count=400)
    found = fitted("covariance", (50, records(masks, 50 * returns, agreement)))
    assert np.polyfit(found.arrays["score"], 50 * truth, 1)[0] == pytest.approx(1, abs=0.2)
    assert np.mean(np.abs(found.arrays["score"] - 50 * truth) < 2 * found.arrays["stderr"]) > 0.75


@pytest.mark.parametrize("estimator", ["covariance", "banzhaf"])
@pytest.mark.parametrize("shift", [-1e3, 0.37, 40])
def test_a_level_cannot_pose_as_signal(estimator, shift):
    low, high = world(3, 12, 30, 10), world(4, 12, 30, 90)
    plain = fitted(estimator, (10, records(*low[:3])), (90, records(*high[:3])))
    shifted = fitted(estimator, (10, records(low[0], low[1] + shift, low[2] + 1)), (90, records(*high[:3])))
    np.testing.assert_allclose(shifted.arrays["score"], plain.arrays["score"], atol=1e-3)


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


def test_without_agreement_the_masks_alone_order_the_snippets_and_seldom_claim_signal():
    def found(seed, truth):
        masks = halves(len(truth), 40, seed)
        return fitted("covariance", (50, records(masks, masks @ truth + np.random.default_rng(seed).normal(size=40))))

    truth = np.linspace(-1, 1, 200)
    assert rank_correlation(found(0, truth).arrays["score"], truth) > 0.2
    assert sum(found(seed, np.zeros(30)).facts["signal"] for seed in range(60)) <= 3


def test_the_held_out_interval_covers_the_correlation_on_new_masks():
    covered = 0
    for seed in range(20):
        found = fitted("covariance", (50, records(*world(seed, noise=0.5)[:3])))
        masks, returns, _, _ = world(seed + 100, 1000, noise=0.5)
        interval = found.facts["held_out"]["covariance"]
        assert found.facts["signal"]
        covered += interval["low"] < rank_correlation(masks @ found.arrays["score"], returns) < interval["high"]
    assert covered >= 17


def test_a_failed_retrain_is_left_out_and_never_a_return_of_zero():
    masks, returns, agreement, _ = world(5, 30)
    broken = np.where(np.arange(30) < 3, np.nan, returns + 100)
    found = fitted("covariance", (50, records(masks, broken, agreement)))
    without = fitted("covariance", (50, records(masks[3:], returns[3:] + 100, agreement[3:])))
    np.testing.assert_array_equal(found.arrays["score"], without.arrays["score"])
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
    chance, controls = random_play + np.array([-1.0, 1] * 25), np.array(one_mask, float)
    judged = find_problems(found, Snippets.cut(np.array([400]), 1), chance, controls, 50, found.facts["signal"])
    assert set(judged["problems"]) == problems
    assert found.facts["signal"] == (returns == "related")
    assert found.arrays["score"].any() == (returns != "equal")


def test_an_imprecise_baseline_is_no_evidence_of_an_untrained_learner():
    masks, returns, agreement, _ = world(6)
    found, chance = fitted("covariance", (50, records(masks, returns, agreement))), np.array([-400.0, 1, -3])
    assert not find_problems(found, Snippets.cut(np.array([400]), 1), chance, np.zeros(0), 50, True)["problems"]


def effects(kind, snippets, rng):
    if kind == "dense":
        return rng.normal(size=snippets)
    return np.where(rng.permutation(snippets) < {"one": 1, "few": 6}[kind], -rng.uniform(20, 40, snippets), 0)


@pytest.mark.parametrize("agreement", ["none", "memorised", "follows the score"])
@pytest.mark.parametrize(
    ("kind", "snippets", "count"), [("one", 200, 100), ("few", 400, 100), ("dense", 20, 100), ("dense", 100, 400)]
)
def test_scores_have_the_true_effects_sign_zero_and_size_for_any_learner(kind, snippets, count, agreement):
    errors, stderrs, sizes = [], [], []
    for seed in range(max(3, 300 // snippets)):
        rng, masks = np.random.default_rng(seed), halves(snippets, count, seed)
        truth = effects(kind, snippets, rng)
        returns = masks @ truth + rng.normal(size=count)
        # A policy that is broken disagrees with everything, which says nothing of any one snippet.
        given = {"none": None, "memorised": masks + rng.normal(size=masks.shape)}
        given["follows the score"] = np.outer(returns, rng.uniform(1, 2, snippets)) + rng.normal(size=masks.shape)
        found = fitted("covariance", (50, records(masks, returns, given[agreement])))
        truth -= np.delete(truth, found.facts["standouts"]).mean()
        errors += list(found.arrays["score"] - truth)
        stderrs += list(found.arrays["stderr"])
        sizes += list(truth)
    assert np.std(errors) < 0.4 * np.std(sizes)
    assert np.mean(np.abs(errors) < 2 * np.array(stderrs)) > 0.88
    assert np.median(stderrs) < 0.5 * np.std(sizes)


@pytest.mark.parametrize("level", [50, 90])
def test_rare_successes_make_no_snippet_stand_out(level):
    def standouts(seed):
        lucky = np.random.default_rng(seed).permutation(100) < 3
        return fitted("banzhaf", (level, records(halves(300, 100, seed, level), lucky))).facts["standouts"]

    assert sum(bool(standouts(seed)) for seed in range(40)) <= 2


def test_episodes_share_the_rank_of_a_tie_and_noise_is_called_unclear():
    flat = World(30, lambda mask: 1, 0, 0)
    flat.run(masks=20, curation={"budget": 0})
    assert set(flat.found("map").tables["episodes.csv"]["rank"]) == {1}
    noisy = World(30, lambda mask: -20 * mask[4])
    noisy.run(curation={"budget": 0})
    table = noisy.found("map").tables["episodes.csv"]
    assert (table["episode"][-1], table["rank"][-1], table["effect"].tolist()) == (4, 30, ["unclear"] * 29 + ["hurts"])


def plainly_held_out(estimator, blocks):
    """Each fold's map from scratch, with the whole data's features and weights."""
    whole = Fit(estimator, blocks[0].masks.shape[1])
    parts = [whole.add(block.masks, block.returns, block.agreement) for block in blocks]
    predicted = [np.zeros(len(block)) for block in blocks]
    for fold in range(FOLDS):
        sums = 0
        for weights, features in parts:
            others = np.arange(len(weights)) % FOLDS != fold
            sums += (weights[others] - estimator.centred * weights[others].mean()) @ features[others]
        scores = whole.scores_from(sums, share=1 - 1 / FOLDS)
        for block, values in zip(blocks, predicted, strict=True):
            values[fold::FOLDS] = block.masks[fold::FOLDS] @ (scores - scores.mean())
    correlations = [stats.spearmanr(values, block.scores)[0] for values, block in zip(predicted, blocks, strict=True)]
    return np.concatenate(predicted), np.average(correlations, weights=list(map(len, blocks)))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_holdout_equals_a_plain_cross_validation(name):
    blocks = [records(*world(seed, count, 60, level)[:3]) for seed, count, level in [(1, 47, 50), (2, 23, 80)]]
    check = Holdout(Fit(ESTIMATORS[name], 60))
    for block in blocks:
        check.add(block.masks, block.returns, block.agreement)
    ours, (predicted, correlation) = check.result(), plainly_held_out(ESTIMATORS[name], blocks)
    np.testing.assert_allclose(ours.predicted, predicted, atol=1e-4 * np.abs(predicted).max())
    assert ours.correlation == pytest.approx(correlation, abs=1e-6)


@given(st.lists(st.integers(-3, 3), min_size=3, max_size=20, unique=False).filter(lambda values: len(set(values)) > 1))
def test_statistics_match_scipy(values):
    values = np.array(values, float)
    np.testing.assert_allclose(ranks(values), stats.rankdata(values))
    interval = mean_interval(values)
    assert (interval["low"], interval["high"]) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_spread_ratio_against_the_f_table():
    # With 9 and 9 degrees of freedom, the table's 97.5% point is 4.026.
    expected = {"mean": 3, "low": 3 / 4.026**0.5, "high": 3 * 4.026**0.5}
    assert spread_ratio(3 * np.arange(10.0), np.append(np.arange(10.0), np.nan)) == pytest.approx(expected, rel=1e-3)
    assert spread_ratio(np.arange(10.0), np.ones(10))["mean"] is None
