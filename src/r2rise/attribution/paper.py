"""The paper's own experiments beyond the map and the curves: its Figures 3 and 6."""

from collections.abc import Sequence

from r2rise.attribution.masks import highest, seeded_trial, segment_mask
from r2rise.attribution.records import Trial
from r2rise.attribution.steps import Batch, Evidence, Finding, Reduction, Trials, records_of
from r2rise.seeds import stream

SEGMENT_MASKS = 10


def segment_trials(evidence: Evidence, *, seed: int, episodes: int) -> Trials:
    """Figure 3: ten masks of ten segments, then ten more retrains on the first."""

    def trial(i: int) -> Trial:
        mask = segment_mask(evidence.snippets, stream("segments", seed, i if i < SEGMENT_MASKS else 0))
        return seeded_trial(mask, ("segments", seed, i), episodes)

    return trial


def transfer_trials(evidence: Evidence, *, rankings: Sequence[Reduction], seed: int, episodes: int) -> Trials:
    """Figure 6: the better half by each learner's ranking, and a random half."""
    orders = [evidence.finding(ranking).arrays["order"] for ranking in rankings]

    def trial(i: int) -> Trial:
        repeat, arm = divmod(i, len(orders) + 1)
        order = [*orders, stream("transfer", seed, repeat).random(len(orders[0]))][arm]
        return seeded_trial(highest(order, 50), ("transfer", seed, repeat), episodes)

    return trial


def paper_finding(evidence: Evidence, *, batches: Sequence[Batch], learners: Sequence[str]) -> Finding:
    """`batches` are the segments' and, for GAIL, the transfer's."""
    segments, *others = (records_of(evidence, batch) for batch in batches)
    if not others:
        return Finding({"arms": []}, {"segments_returns": segments.returns})
    (transfer,) = others
    arms = [*(f"{learner}'s map" for learner in learners), "random"]
    arrays = {
        "segments_returns": segments.returns,
        "transfer_scores": transfer.scores.reshape(-1, len(arms)),
        "transfer_curves": transfer.curves.reshape(len(transfer) // len(arms), len(arms), *transfer.curves.shape[1:]),
    }
    return Finding({"arms": arms}, arrays)
