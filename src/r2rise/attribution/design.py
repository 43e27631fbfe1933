"""Which retrains a study does, and what it makes of them: map, search, ranking, check, curves, summary.

The steps have a fixed shape, known before anything runs. Their masks are computed from earlier steps' results.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from r2rise.attribution import curation, curves, groups, importance, logged, masks, paper, ranking, refinement, summary
from r2rise.attribution.budget import HEAT_SIZES, Budget, Costs, CurationBudget, Episodes
from r2rise.attribution.steps import Batch, Finding, Reduction, Step, Trials
from r2rise.attribution.tables import MAP_TABLES
from r2rise.config import Config
from r2rise.config.environment import score_name
from r2rise.errors import InputError

# Episodes of random actions: enough to tell a policy that is no better from one that is only imprecisely known.
RANDOM_EPISODES = 50
# Runs of a learner that has a stand-in, unless max_retrains says otherwise.
RUNS_BEHIND_A_STAND_IN = 12
GROUP_RETRAINS = 100
# Groups get by with few retrains, so each can afford a surer score.
GROUP_EPISODES = 30


class Design:
    """One learner's steps on one dataset."""

    def __init__(self, env: str, learner: str, config: Config, costs: Mapping[str, Costs]) -> None:
        self.env, self.learner, self.config, self.scorer = env, learner, config, costs[learner].scorer
        self.seed, self.level = min(config.seeds), sorted(config.levels)[len(config.levels) // 2]
        self.batches: list[Batch] = []
        self.reductions: dict[str, Reduction] = {}
        self.check: curation.Check | None = None
        # The learner that makes the ranking. The cap is for the runs that are scarce.
        self.ranker = config.stand_in or learner
        self.budget = Budget.plan(config, costs[self.ranker], None if config.stand_in else config.max_retrains)
        self.check_episodes = Episodes.plan(config, costs[learner]).check
        if self.scorer == "rollouts":
            self._plan_from_logged_rollouts()
        elif config.groups:
            self._plan_groups()
        else:
            self._plan_snippets()

    @property
    def description(self) -> str:
        """What it will run at most, and the smallest gain that it could detect."""
        stages = {"map": "for the map", "search": "to search", "check": "to check"}
        stages["curves"] = "for curves" if "curves" in self.reductions else "to test the ranking"
        counts = {words: sum(b.count for b in self.batches if b.stage == stage) for stage, words in stages.items()}
        text = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
        text = f"At most {sum(counts.values()):,} retrains: {text}."
        if self.config.stand_in:
            own = sum(batch.count for batch in self.batches if batch.learner == self.learner)
            text += f" {own} of them are of {self.learner}, and the others of its stand-in, {self.ranker}."
        if self.check:
            text += (
                f" The check can detect a gain of about {self.check.sensitivity:.1f} times the standard deviation "
                "between retrains on the same data."
            )
        elif self.config.curation.budget and self.scorer != "rollouts":
            text += " That leaves too few to check a curated set, so none is made."
        return text

    def _plan_snippets(self) -> None:
        budget, plan = self.budget, CurationBudget.plan(self.budget.curation)
        search = ranking.Search(self._map(importance.map_finding))
        if budget.controls:
            options = {"level": self.level, "seed": self.seed}
            self._batch("controls", "map", masks.control_trials, options, budget.controls, budget.episodes.map)
        for _ in range(plan.rounds):
            trials = partial(refinement.round_trials, found=search.found, rounds=search.rounds)
            size, episodes = plan.round_size, budget.episodes.rounds
            added = self._batch("round", "search", trials, {"seed": self.seed}, size, episodes, search.steps)
            search = dataclasses.replace(search, rounds=(*search.rounds, added))
        for heat, repeats in plan.heats.items():
            trials, count = partial(ranking.heat_trials, search=search), repeats * HEAT_SIZES[heat]
            which = {"heat": heat, "seed": self.seed}
            added = self._batch("heat", "search", trials, which, count, budget.episodes.race, search.steps)
            search = dataclasses.replace(search, heats=(*search.heats, added))
        self._reduce("ranking", partial(ranking.ranking_finding, search=search), search.steps, ("ranking.csv",))
        self._check(plan.check)
        self._curves()

    def _plan_groups(self) -> None:
        """Finding the group comes first; a check that leaving it out helps gets what the cap leaves."""
        cap = None if self.config.stand_in else self.config.max_retrains
        count = min(self.config.masks or GROUP_RETRAINS, cap or self.config.masks or GROUP_RETRAINS)
        trials = partial(groups.group_trials, retrains=count)
        episodes = self.config.episodes or GROUP_EPISODES
        batch = self._batch("groups", "map", trials, {"seed": self.seed}, count, episodes)
        found = self._reduce("map", partial(groups.groups_finding, batch=batch), [batch], (*MAP_TABLES, "groups.csv"))
        self._reduce("ranking", partial(groups.group_ranking, found=found), [found], ("ranking.csv",))
        repeats = CurationBudget.plan(self.config.curation.budget).check
        self._check(repeats if cap is None else min(repeats, (cap - count) // 3))

    def _plan_from_logged_rollouts(self) -> None:
        """No policy can be played, so nothing is searched for, and no gain is claimed."""
        config = self.config
        most = (config.max_retrains or 10**9) // (len(config.levels) * len(config.seeds))
        self.budget = dataclasses.replace(self.budget, masks=min(config.masks or logged.MASKS, most))
        search = ranking.Search(self._map(logged.logged_map_finding))
        self._reduce("ranking", partial(ranking.ranking_finding, search=search), search.steps, ("ranking.csv",))

    def _map(self, finding: Callable[..., Finding]) -> Reduction:
        config, budget = self.config, self.budget
        if budget.masks < 2:
            raise InputError("max_retrains: it leaves under 2 masks for each level and seed. Raise it, or list fewer.")
        batches = [
            self._batch(
                "random", "map", masks.random_trials, {"level": level, "seed": seed}, budget.masks, budget.episodes.map
            )
            for level in sorted(config.levels)
            for seed in sorted(config.seeds)
        ]
        compute = partial(finding, batches=batches, estimator=config.estimator)
        return self._reduce("map", compute, batches, MAP_TABLES, {"estimator": config.estimator})

    def _check(self, repeats: int) -> None:
        proposal, random_repeats = curation.Proposal(self.reductions["ranking"]), None
        if self.config.stand_in and repeats:
            runs = self.config.max_retrains or RUNS_BEHIND_A_STAND_IN
            if runs < 6:
                raise InputError("max_retrains: checking a stand-in's choice takes at least 6 runs. Raise it.")
            piloted = runs >= 10 and not self.config.groups
            runs -= 2 * piloted
            repeats = min(2 * runs // 5, curation.REPEATS_TO_LOOK_EARLY - 1)
            random_repeats = min(runs - 2 * repeats, repeats)
            if piloted:
                trials = partial(curation.pilot_trials, ranking=proposal.ranking)
                pilot = self._batch(
                    "pilot", "check", trials, {"seed": self.seed}, 2, self.check_episodes, proposal.steps
                )
                proposal = dataclasses.replace(proposal, pilot=pilot)
        if repeats < 2:
            return
        self.check = check = curation.Check(repeats, self.seed, self.check_episodes, random_repeats)
        looks: list[Batch] = []
        for look in range(len(check.looks)):
            trials = partial(curation.check_trials, check=check, proposal=proposal, looks=tuple(looks))
            after, count = [*proposal.steps, *looks], check.retrains(look)
            looks.append(
                Batch(self.learner, "check", dataclasses.asdict(check), after, "check", count, check.episodes, trials)
            )
        self.batches += looks
        compute = partial(curation.curation_finding, check=check, proposal=proposal, looks=looks)
        self._reduce("curation", compute, [*proposal.steps, *looks], ("curated.csv",))

    def _curves(self) -> None:
        """Each kind of line is a batch of its own, because each depends on something else."""
        budget = self.budget

        def lines(name: str, source: Reduction | None, names: list[str], repeats: int) -> Batch:
            options = {"lines": names, "shares": budget.end_shares, "seed": self.seed}
            trials, count = partial(curves.line_trials, source=source), repeats * len(names) * len(budget.end_shares)
            return self._batch(
                name, "curves", trials, options, count, budget.episodes.curves, [source] if source else []
            )

        if not budget.end_shares:
            return
        batches = [lines("ends", self.reductions["ranking"], ["most", "least"], budget.end_repeats)]
        if not budget.shares:
            return
        batches.append(lines("subsets", None, ["random"], budget.repeats))
        if self.config.paper_figures:
            batches.append(lines("rise", self.reductions["map"], ["rise_most", "rise_least"], budget.repeats))
        compute = partial(curves.curves_finding, batches=batches, repeats=budget.repeats)
        self._reduce("curves", compute, batches, ("curves.csv",), {"repeats": budget.repeats})

    def add_paper(self, rankings: Mapping[str, Reduction]) -> None:
        """Figure 3 for every learner, and Figure 6 for GAIL, which trains on every learner's ranking."""
        options, episodes = {"seed": self.seed}, self.budget.episodes.check
        batches = [self._batch("segments", "curves", paper.segment_trials, options, 2 * paper.SEGMENT_MASKS, episodes)]
        if self.learner == "gail":
            after = list(rankings.values())
            trials, count = (
                partial(paper.transfer_trials, rankings=after),
                (len(after) + 1) * self.config.curves.repeats,
            )
            batches.append(self._batch("transfer", "curves", trials, options, count, episodes, after))
        compute = partial(paper.paper_finding, batches=batches, learners=list(rankings))
        self._reduce("paper", compute, batches, (), {"learners": list(rankings)})

    def add_summary(self) -> None:
        about = {"env": self.env, "learner": self.learner, "stand_in": self.config.stand_in, "scorer": self.scorer}
        unit = score_name(self.config.metric)
        own_scores = self.scorer != "simulator" and self.config.metric == "return" and not self.config.stand_in
        about["unit"] = "estimated gain" if self.scorer == "rollouts" else "score" if own_scores else unit
        read: dict[str, Reduction] = {
            name: self.reductions[name] for name in ("map", "ranking", "curation") if name in self.reductions
        }
        compute = partial(summary.summary_finding, about=about, reductions=read, batches=self.batches, level=self.level)
        self._reduce("summary", compute, [*read.values(), *self.batches], (), about | {"level": self.level})

    def _batch(
        self,
        name: str,
        stage: str,
        trials: Callable[..., Trials],
        options: dict[str, Any],
        count: int,
        episodes: int,
        after: Sequence[Step] = (),
    ) -> Batch:
        learner = self.learner if stage == "check" else self.ranker
        trials = partial(trials, **options, episodes=episodes)
        self.batches.append(Batch(learner, name, options, after, stage, count, episodes, trials))
        return self.batches[-1]

    def _reduce(
        self,
        name: str,
        compute: Callable[..., Finding],
        after: Sequence[Step],
        tables: tuple[str, ...],
        options: dict[str, Any] | None = None,
    ) -> Reduction:
        learner = self.learner if name in ("curation", "summary") else self.ranker
        self.reductions[name] = Reduction(learner, name, options or {}, after, compute, tables)
        return self.reductions[name]


def designs(env: str, configs: Mapping[str, Config], costs: Mapping[str, Costs]) -> dict[str, Design]:
    """By learner. `costs` covers the learners and their stand-ins."""
    found = {learner: Design(env, learner, config, costs) for learner, config in configs.items()}
    for design in found.values():
        if design.config.paper_figures:
            design.add_paper({learner: each.reductions["ranking"] for learner, each in found.items()})
        design.add_summary()
    return found
