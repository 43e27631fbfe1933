import numpy as np
import pytest
from helpers import records

from r2rise.pipeline import curation


def search_round(logits, score, seed):
    rng = np.random.default_rng(seed)
    masks = np.array([curation.draw_mask(logits, rng) for _ in range(40)])
    quality = masks[:, :50].mean(axis=1) - masks[:, 50:].mean(axis=1)
    agreement = np.outer(quality, np.repeat([1, -1], 50)) + 0.2 * rng.normal(size=masks.shape)
    return records(masks, score + quality, agreement)


def check(chosen, everything, random):
    masks = [[1, 0, 1], [1, 1, 1], [0, 1, 1]] * len(chosen)
    return records(masks, np.column_stack([chosen, everything, random]).ravel())


def test_the_search_finds_the_good_half():
    rounds = []
    for seed in range(3):
        rounds.append(search_round(curation.logits_after(rounds, 100), 0, seed))
    assert curation.choose(curation.logits_after(rounds, 100)).tolist() == [True] * 50 + [False] * 50


def test_a_step_that_lowers_the_return_is_halved():
    first = search_round(np.zeros(100), 0, 0)
    step = curation.logits_after([first], 100)
    np.testing.assert_allclose(curation.logits_after([first, search_round(step, -5, 1)], 100), step / 2)


def test_a_reliable_gain_is_adopted():
    keep, facts = curation.judge([], check([11, 12, 13, 14], [1, 3, 3, 3], [2, 2, 2, 2]))
    assert keep.tolist() == [True, False, True]
    # Differences of 10, 9, 10 and 11 have a standard error of 0.408, and t is 3.182.
    assert facts["gain_over_all"] == pytest.approx({"mean": 10, "low": 8.701, "high": 11.299}, abs=1e-3)


@pytest.mark.parametrize("chosen", [[9, -5, 6, -4], [0, 0, 0, 0], [-3, -3, -4, -4], [5, 6, 5, np.nan]])
def test_everything_is_kept_unless_the_gain_is_reliable(chosen):
    keep, facts = curation.judge([], check(chosen, [0] * 4, [0] * 4))
    assert keep.all()
    assert facts["verdict"].startswith("Keep everything")


def test_a_gain_that_random_sets_share_is_not_credited_to_the_choice():
    _, facts = curation.judge([], check([5, 6, 5, 6], [0] * 4, [6, 5, 6, 5]))
    assert "may come from less data" in facts["verdict"]
