"""Letting retraining choose a ranking and a cut, in heats that each keep only the promising sets of the one before.

Within a repeat, every set starts from the same weights and plays the same episodes. Nothing here is proof: the winner
still has to pass a check on fresh seeds.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from r2rise.attribution.budget import HEAT_SIZES
from r2rise.attribution.cuts import expected_scores
from r2rise.attribution.masks import kept_count, places, seeded_trial
from r2rise.attribution.records import Records
from r2rise.attribution.steps import Trials
from r2rise.stats import mean_interval

# Percentages kept: to compare rankings, and to cut the winner. Without a race, the cut is a cautious one.
SHARES = (85, 70, 50, 30)
CUTS = (99, 97, 93, 87, 80, 70, 60, 50, 40, 30)
UNRACED_CUT = 75
# The share of the gain that may be given up to keep more of the data.
GAIN_TO_SPARE = 0.02


class Entrant(NamedTuple):
    """The best `kept` snippets of a ranking."""

    ranking: str
    kept: int


@dataclasses.dataclass
class Race:
    # A value for each snippet, higher being better, by the ranking's name. Earlier ones win ties.
    rankings: dict[str, np.ndarray]
    # Snippets that are harmful beyond doubt: removing only those is the gentlest cut.
    harmful: int = 0
    # Each entrant's score in each repeat, by (heat, repeat).
    repeats: dict[tuple[str, int], dict[Entrant, float]] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self.snippets = len(next(iter(self.rankings.values())))
        self.everything = Entrant("all", self.snippets)

    def mask(self, entrant: Entrant) -> np.ndarray:
        if entrant == self.everything:
            return np.ones(self.snippets, bool)
        return places(self.rankings[entrant.ranking]) < entrant.kept

    def entrants(self, heat: str) -> list[Entrant]:
        if heat == "rankings":
            sets = [self._cut(name, share) for name in self.rankings for share in SHARES]
            return [self.everything, *dict.fromkeys(sets)] if len(self.rankings) > 1 else []
        if heat == "cuts":
            winner = self.winner
            cuts = [self._cut(winner, percent) for percent in CUTS]
            if self.harmful:
                cuts[0] = Entrant(winner, self.snippets - self.harmful)
            return [self.everything, *dict.fromkeys(cuts)]
        expected = self._expected()[0]
        rivals = sorted(expected.keys() - {self.everything}, key=lambda each: (-expected[each], -each.kept))
        return list(dict.fromkeys([self.choice, *rivals]))[: HEAT_SIZES[heat]]

    def trials(self, heat: str, seed: int, episodes: int) -> Trials:
        masks = [self.mask(entrant) for entrant in self.entrants(heat)]
        masks += [np.zeros(self.snippets, bool)] * (HEAT_SIZES[heat] - len(masks))
        return lambda i: seeded_trial(masks[i % len(masks)], ("race", seed, heat, i // len(masks)), episodes)

    def add(self, heat: str, records: Records) -> None:
        entrants, scores = self.entrants(heat), records.scores
        if records.succeeded.any():
            # A set that cannot be trained on is as bad as the worst that can.
            scores = np.where(records.succeeded, scores, scores[records.succeeded].min())
            for repeat, row in enumerate(scores.reshape(-1, HEAT_SIZES[heat])):
                self.repeats[heat, repeat] = dict(zip(entrants, row.tolist(), strict=False))

    @property
    def winner(self) -> str:
        """If some set clearly beats all the data, the ranking that gains most; else the one that loses least."""
        heat = {key: scores for key, scores in self.repeats.items() if key[0] == "rankings"}
        if not heat:
            return next(iter(self.rankings))
        means, deviation = _additive_fit(list(heat.values()))
        own = {name: sorted(means[each] for each in means if each.ranking == name) for name in self.rankings}
        gains = max(means.values()) > means[self.everything] + 2 * deviation * np.sqrt(2 / len(heat))
        return max(own, key=lambda name: np.mean(own[name][-2:] if gains else own[name]))

    @property
    def choice(self) -> Entrant:
        """The largest set that is expected to do as well as the best."""
        expected, noise = self._expected()
        everything = expected.pop(self.everything, None)
        if everything is None:
            gentlest = Entrant(self.winner, self.snippets - self.harmful)
            return gentlest if self.harmful else self._cut(self.winner, UNRACED_CUT)
        best = max(expected.values())
        tolerance = max(GAIN_TO_SPARE * (best - everything), min(noise, best - everything) / 4, 1e-9 * abs(best))
        return max(each for each in expected if expected[each] >= best - tolerance)

    @property
    def smallest_lossless_share(self) -> float | None:
        """The deepest cut that is expected to score within the race's noise of all the data."""
        expected, noise = self._expected()
        if ("cuts", 1) not in self.repeats:
            return None
        lossless = (each.kept for each in expected if expected[each] >= expected[self.everything] - noise)
        return min(lossless) / self.snippets

    def standings(self) -> list[dict[str, Any]]:
        rows = []
        for entrant in dict.fromkeys(each for scores in self.repeats.values() for each in scores):
            scores = np.array([repeat[entrant] for repeat in self.repeats.values() if entrant in repeat])
            where = {"name": entrant.ranking, "percent_kept": 100 * entrant.kept / self.snippets}
            rows.append(where | dict(mean_interval(scores)) | {"retrains": len(scores)})
        return rows

    def _cut(self, ranking: str, percent: int) -> Entrant:
        return Entrant(ranking, kept_count(self.snippets, percent))

    def _expected(self) -> tuple[dict[Entrant, float], float]:
        """The smoothed score of all the data and of each cut of the winner, and the noise of the raw means."""
        if not self.repeats:
            return {}, 0.0
        (means, deviation), winner = _additive_fit(list(self.repeats.values())), self.winner
        own = [each for each in means if each.ranking in (winner, self.everything.ranking)]
        errors = deviation / np.sqrt([sum(each in scores for scores in self.repeats.values()) for each in own])
        removed = np.array([1 - each.kept / self.snippets for each in own])
        smoothed = expected_scores(removed, np.array([means[each] for each in own]), errors)
        return dict(zip(own, smoothed.tolist(), strict=True)), float(np.sqrt(2) * np.median(errors))


def _additive_fit(repeats: list[dict[Entrant, float]]) -> tuple[dict[Entrant, float], float]:
    """Each entrant's mean, free of the luck of each repeat's seeds; and the standard deviation of one score."""
    entrants = list(dict.fromkeys(each for scores in repeats for each in scores))
    cells = [(entrants.index(each), repeat) for repeat, scores in enumerate(repeats) for each in scores]
    which, when = np.transpose(cells)
    design = np.hstack([np.eye(len(entrants))[which], np.eye(len(repeats))[when][:, 1:]])
    scores = np.array([score for repeat in repeats for score in repeat.values()])
    solution, _, rank, _ = np.linalg.lstsq(design, scores)
    if len(scores) > rank:
        noise = np.sqrt(((scores - design @ solution) ** 2).sum() / (len(scores) - rank))
    else:  # with no repeats, neighbouring cuts stand in for them
        noise = float(np.median(np.abs(np.diff(scores)))) if len(scores) > 1 else 0.0
    return dict(zip(entrants, solution.tolist(), strict=False)), float(noise)
