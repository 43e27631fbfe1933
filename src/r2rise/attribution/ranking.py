"""The ranking that a study publishes: the candidate that won the race, and where to cut it."""

import dataclasses
from typing import Any

import numpy as np

from r2rise.attribution import refinement
from r2rise.attribution.masks import places
from r2rise.attribution.race import Race
from r2rise.attribution.records import Records
from r2rise.attribution.steps import Batch, Evidence, Finding, Reduction, Trials, records_of
from r2rise.stats import mean_interval

SIGNALS = {
    "refined": "the influence map, refined in rounds of retraining",
    "influence": "the influence map",
    "agreement": "how well policies that never saw a snippet agree with it",
    "expert": "the expert's own probability of its actions",
    "groups": "the effect of each snippet's group",
}


@dataclasses.dataclass(frozen=True)
class Search:
    """The steps of a search so far."""

    found: Reduction
    rounds: tuple[Batch, ...] = ()
    heats: tuple[Batch, ...] = ()

    @property
    def steps(self) -> list[Batch | Reduction]:
        return [self.found, *self.rounds, *self.heats]

    def race(self, evidence: Evidence) -> Race:
        found = evidence.finding(self.found)
        score, standouts = found.arrays["score"], found.facts["standouts"]
        rankings = _candidates(evidence, found, [records_of(evidence, batch) for batch in self.rounds])
        race = Race(rankings, harmful=int((score[standouts] < np.median(score)).sum()))
        for batch in self.heats:
            race.add(batch.options["heat"], records_of(evidence, batch))
        return race


def _candidates(evidence: Evidence, found: Finding, rounds: list[Records]) -> dict[str, np.ndarray]:
    """No one signal wins everywhere: a sampling expert's odd actions are noise, while a human's are the recoveries."""
    rankings = {"refined": refinement.logits_after(found, rounds)} if rounds else {"influence": found.arrays["score"]}
    agreement = found.arrays["dropped_agreement"]
    if np.isfinite(agreement).any() and np.nanstd(agreement):
        rankings["agreement"] = np.nan_to_num(agreement, nan=np.nanmedian(agreement))
    if (log_probability := evidence.dataset.expert_log_probability) is not None:
        rankings["expert"] = evidence.snippets.total(log_probability) / evidence.snippets.lengths
    return rankings


def heat_trials(evidence: Evidence, *, search: Search, heat: str, seed: int, episodes: int) -> Trials:
    return search.race(evidence).trials(heat, seed, episodes)


def ranking_finding(evidence: Evidence, *, search: Search) -> Finding:
    race = search.race(evidence)
    rounds = (records_of(evidence, batch) for batch in search.rounds)
    facts = {
        "smallest_lossless_share": race.smallest_lossless_share,
        "candidates": race.standings(),
        "rounds": [dict(mean_interval(each.scores)) | {"kept": float(each.masks.mean())} for each in rounds],
    }
    return as_finding(evidence, race.winner, race.rankings[race.winner], race.mask(race.choice), facts)


def as_finding(
    evidence: Evidence, name: str, order: np.ndarray, candidate: np.ndarray, search: dict[str, Any]
) -> Finding:
    """`candidate` is the set to check, and `search` what is known of how it was found."""
    unsearched: dict[str, Any] = {"smallest_lossless_share": None, "candidates": [], "rounds": []}
    facts = {"signal_name": name, "description": SIGNALS[name], **unsearched, **search}
    table = evidence.snippets.columns | {"rank": 1 + places(order), "value": order}
    return Finding(facts, {"order": order, "candidate": candidate}, {"ranking.csv": table})
