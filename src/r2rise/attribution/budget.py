"""How many retrains and evaluation episodes each part of a study gets.

Counts follow from the settings and from counted costs, never from a clock, so they are the same on any machine.
"""

import dataclasses
import math
from typing import NamedTuple

from r2rise.config import Config

# Counted seconds that the map gets when `masks` is unset, and the bounds on the masks that they buy.
MAP_SECONDS, FEWEST_MASKS, MOST_MASKS = 25, 100, 700
MOST_EPISODES = 20
# The smallest curation budget that can choose among rankings and cuts, and the smallest that can check one cut.
RACE_BUDGET, CHECK_BUDGET = 40, 9
# Sets in each heat of the race: up to 3 rankings at 4 shares, then 10 cuts, each with all the data; then the finalists.
HEAT_SIZES = {"rankings": 13, "cuts": 11, "finalists": 4}
# Pairs of a ranking's best and worst ends that its verdict needs.
FEWEST_PAIRS = 6


class Costs(NamedTuple):
    """Counted seconds of one core, and the name of the Scorer that the episodes are for."""

    training: float
    episode: float
    scorer: str = "simulator"


@dataclasses.dataclass(frozen=True)
class Episodes:
    """For each retrained policy. A map wants many policies, and a comparison of a few sets wants sure scores."""

    map: int
    rounds: int
    curves: int
    race: int
    check: int

    @classmethod
    def plan(cls, config: Config, costs: Costs) -> "Episodes":
        if config.episodes:
            return cls(*[config.episodes] * 5)
        # Playing for about half as long as training takes bought the best maps a second.
        each = _within(round(costs.training / max(costs.episode, 1e-9) / 2), 1, MOST_EPISODES)
        return cls(each, *(max(each, fewest) for fewest in (2, 3, 14, 10)))


@dataclasses.dataclass(frozen=True)
class CurationBudget:
    """Rounds that refine the map, repeats of each heat of the race, and repeats of the check's three sets."""

    rounds: int
    round_size: int
    heats: dict[str, int]
    check: int

    @classmethod
    def plan(cls, retrains: int) -> "CurationBudget":
        if retrains < RACE_BUDGET:
            return cls(0, 0, {}, retrains // 3 if retrains >= CHECK_BUDGET else 0)
        check = max(_within(retrains // 16, 4, 7), min(retrains // 30, 12))
        heats = {
            "rankings": _within(retrains // 400, 1, 2),
            "cuts": _within(retrains // 125, 1, 5),
            "finalists": _within(retrains // 60, 0, 12),
        }
        left = retrains - 3 * check - sum(HEAT_SIZES[heat] * repeats for heat, repeats in heats.items())
        rounds = _within(round(left / 45), 1, 6) if left >= 20 else 0
        if not rounds:
            heats["finalists"] += left // HEAT_SIZES["finalists"]
        return cls(rounds, left // max(rounds, 1), {heat: n for heat, n in heats.items() if n}, check)


@dataclasses.dataclass(frozen=True)
class Budget:
    # For each level and seed.
    masks: int
    controls: int
    curation: int
    shares: list[int]
    repeats: int
    episodes: Episodes

    @classmethod
    def plan(cls, config: Config, costs: Costs, cap: int | None) -> "Budget":
        episodes = Episodes.plan(config, costs)
        affordable = MAP_SECONDS / (costs.training + episodes.map * costs.episode) // 50 * 50
        masks = config.masks or _within(int(affordable), FEWEST_MASKS, MOST_MASKS)
        curves = config.curves
        wanted = cls(masks, config.controls, config.curation.budget, sorted(curves.shares), curves.repeats, episodes)
        maps = len(config.levels) * len(config.seeds)
        return wanted if cap is None or wanted.retrains(maps) <= cap else wanted.fitted(cap, maps)

    @property
    def end_shares(self) -> list[int]:
        """Where a ranking's ends are retrained for its verdict: on the curves, which then serve twice."""
        return self.shares or [30, 50] * (self.curation >= RACE_BUDGET)

    @property
    def end_repeats(self) -> int:
        return max(self.repeats * bool(self.shares), math.ceil(FEWEST_PAIRS / max(len(self.end_shares), 1)))

    def retrains(self, maps: int) -> int:
        curves = 2 * len(self.end_shares) * self.end_repeats + len(self.shares) * self.repeats
        return maps * self.masks + self.controls + self.curation + curves

    def fitted(self, cap: int, maps: int) -> "Budget":
        """The map gets at least two fifths. Curation has the first call on the rest, then the curves, then controls."""
        spare = cap - maps * min(self.masks, max(2, 2 * cap // 5 // maps))
        curation = min(self.curation, max(3 * spare // 4, min(spare, 12)))
        if curation >= RACE_BUDGET:
            curation = min(curation, spare - 2 * FEWEST_PAIRS)
        if curation < RACE_BUDGET:
            curation = min(curation // 3 * 3, 18) * (curation >= CHECK_BUDGET)
        least = dataclasses.replace(self, masks=0, controls=0, curation=curation, shares=[])
        thinned = (self.shares, self.shares[::2], self.shares[2:-1:2], self.shares[len(self.shares) // 2 :][:1])
        with_curves = (
            dataclasses.replace(least, shares=shares, repeats=repeats)
            for repeats in (self.repeats, 1)
            for shares in thinned
        )
        fitting = (plan for plan in with_curves if plan.retrains(0) <= spare)
        rest = max(fitting, key=lambda plan: plan.retrains(0), default=least)
        left = cap - rest.retrains(0)
        controls = min(self.controls, left // 12) if left >= 36 else 0
        return dataclasses.replace(rest, controls=controls, masks=min(self.masks, (left - controls) // maps))


def _within(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)
