"""Checking a chosen set against all the data and random sets of its size, on seeds that had no part in choosing it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from r2rise.attribution.masks import places, random_subset, seeded_trial
from r2rise.attribution.records import Records, Trial
from r2rise.attribution.steps import Batch, Evidence, Finding, Reduction, Trials, records_of
from r2rise.seeds import stream
from r2rise.stats import Interval, describe, detectable_gain, is_positive, mean_interval

ARMS = ("chosen", "all", "random")
# With this many repeats, a check looks at its first half, and stops there if that decides it.
REPEATS_TO_LOOK_EARLY = 8


@dataclasses.dataclass(frozen=True)
class Check:
    """In a repeat the three sets share their seeds. Intervals are widened to hold at every look."""

    repeats: int
    seed: int
    episodes: int
    # Where runs are scarce, the random set gets fewer: adoption rests on the other two.
    random_repeats: int | None = None

    @property
    def looks(self) -> list[range]:
        """The repeats that each look adds."""
        if self.repeats < REPEATS_TO_LOOK_EARLY:
            return [range(self.repeats)]
        return [range(self.repeats // 2), range(self.repeats // 2, self.repeats)]

    @property
    def sensitivity(self) -> float:
        """The gain that it finds four times in five, in standard deviations of one retrain's score."""
        return detectable_gain(self.repeats, len(self.looks))

    def retrains(self, look: int) -> int:
        return 2 * len(self.looks[look]) + min(len(self.looks[look]), self.random_repeats or self.repeats)

    def trials(self, candidate: np.ndarray, earlier: Sequence[Records]) -> Trials:
        settled = candidate.all() or (bool(earlier) and self._decided(self._scores(earlier)))
        runs = self._runs(len(earlier))

        def trial(i: int) -> Trial:
            repeat, arm = runs[i]
            control = random_subset(len(candidate), int(candidate.sum()), stream("check", self.seed, repeat))
            mask = (candidate, np.ones_like(candidate), control)[arm]
            return seeded_trial(mask & (not settled), ("check", self.seed, repeat), self.episodes)

        return trial

    def judge(self, candidate: np.ndarray, looks: Sequence[Records], lossless: float | None = None) -> Finding:
        scores = self._scores(looks)
        chosen_failed = any(
            (each.attempted & ~each.succeeded & (each.masks == candidate).all(1)).any() for each in looks
        )
        over_all, over_random = self._gains(scores)
        adopted = is_positive(over_all) and not chosen_failed
        facts = {
            "adopted": adopted,
            "snippets_chosen": int(candidate.sum()),
            "snippets": len(candidate),
            "repeats": int((~np.isnan(scores)).any(axis=1).sum()),
            "returns": {arm: mean_interval(column) for arm, column in zip(ARMS, scores.T, strict=True)},
            "gain_over_all": over_all,
            "gain_over_random": over_random,
            "smallest_lossless_share": None if adopted else lossless,
            "failed": sum(int((each.attempted & ~each.succeeded).sum()) for each in looks),
        }
        keep = candidate if adopted else np.ones_like(candidate)
        arrays = {"keep": keep, "candidate": candidate, "scores": scores}
        return Finding(facts | {"verdict": _verdict(facts)}, arrays)

    def _runs(self, look: int) -> list[tuple[int, int]]:
        """The (repeat, arm) of each retrain of a look."""
        with_random = self.random_repeats or self.repeats
        return [(repeat, arm) for repeat in self.looks[look] for arm in range(2 + (repeat < with_random))]

    def _scores(self, looks: Sequence[Records]) -> np.ndarray:
        scores = np.full((self.repeats, len(ARMS)), np.nan)
        for look, records in enumerate(looks):
            scores[*np.transpose(self._runs(look))] = records.scores
        return scores

    def _gains(self, scores: np.ndarray) -> tuple[Interval, Interval]:
        chosen, everything, random = scores.T
        return mean_interval(chosen - everything, len(self.looks)), mean_interval(chosen - random, len(self.looks))

    def _decided(self, scores: np.ndarray) -> bool:
        over_all, over_random = self._gains(scores)
        return (over_all["mean"] or 0) <= 0 or (is_positive(over_all) and is_positive(over_random))


@dataclasses.dataclass(frozen=True)
class Proposal:
    """Where the set to check comes from: a ranking, and for a learner that had a stand-in, its own try at two cuts."""

    ranking: Reduction
    pilot: Batch | None = None

    @property
    def steps(self) -> list[Batch | Reduction]:
        return [self.ranking, *filter(None, [self.pilot])]

    def candidate(self, evidence: Evidence) -> np.ndarray:
        if self.pilot is None:
            return evidence.finding(self.ranking).arrays["candidate"]
        tried = records_of(evidence, self.pilot)
        return tried.masks[0] if not tried.succeeded.any() else tried.masks[np.nanargmax(tried.scores)]


def pilot_trials(evidence: Evidence, *, ranking: Reduction, seed: int, episodes: int) -> Trials:
    """Half as deep a cut as the stand-in's, which wins a tie, and the stand-in's own."""
    order, candidate = (evidence.finding(ranking).arrays[name] for name in ("order", "candidate"))
    gentler = candidate | (places(order) < (len(order) + candidate.sum()) // 2)
    return lambda i: seeded_trial((gentler, candidate)[i], ("pilot", seed), episodes)


def check_trials(evidence: Evidence, *, check: Check, proposal: Proposal, looks: Sequence[Batch]) -> Trials:
    return check.trials(proposal.candidate(evidence), [records_of(evidence, batch) for batch in looks])


def curation_finding(evidence: Evidence, *, check: Check, proposal: Proposal, looks: Sequence[Batch]) -> Finding:
    search = evidence.finding(proposal.ranking).facts
    # What a stand-in can do without says nothing of the learner.
    lossless = None if proposal.pilot else search["smallest_lossless_share"]
    found = check.judge(proposal.candidate(evidence), [records_of(evidence, batch) for batch in looks], lossless)
    found.facts["rounds"] = search["rounds"]
    found.tables["curated.csv"] = evidence.snippets.columns | {"keep": found.arrays["keep"]}
    return found


def _verdict(facts: dict[str, Any]) -> str:
    if facts["snippets_chosen"] == facts["snippets"]:
        return "Keep everything: nothing was found that is worth removing."
    share = f"{min(facts['snippets_chosen'] / facts['snippets'], 0.999):.1%} of the snippets".replace(".0%", "%")
    over_all, over_random = describe(facts["gain_over_all"], "+"), describe(facts["gain_over_random"], "+")
    fresh = f"On {facts['repeats']} fresh seeds"
    if not facts["adopted"]:
        unless = ", but some of its retrains failed" if is_positive(facts["gain_over_all"]) else ""
        lossless = facts["smallest_lossless_share"]
        spare = f" In the search, the best {lossless:.0%} lost nothing measurable." if (lossless or 1) < 0.985 else ""
        return (
            f"Keep everything: curation found no set that is reliably better than all the data. {fresh} its best "
            f"candidate ({share}) scored {over_all} against all the data{unless}.{spare}"
        )
    caveat = (
        "" if is_positive(facts["gain_over_random"]) else " So the gain may come from less data, not from this choice."
    )
    return (
        f"The curated set ({share}) trains a better policy. {fresh} it scored {over_all} against all the data, "
        f"and {over_random} against random sets of its size.{caveat}"
    )
