"""Which operator, day or source is the problem? Retraining without each group, against all the data.

Any finite sample is better in some parts than in others, even from equal operators. So a group is accused only if
removing it helps, and helps more than removing as many episodes drawn from all the groups does.
"""

import numpy as np

from r2rise.attribution.failures import Failures
from r2rise.attribution.masks import seeded_trial
from r2rise.attribution.ranking import as_finding
from r2rise.attribution.records import Trial
from r2rise.attribution.steps import Batch, Evidence, Finding, Reduction, Trials, records_of, table_of
from r2rise.attribution.tables import with_tables
from r2rise.errors import InputError
from r2rise.seeds import stream
from r2rise.stats import Interval, describe, number, t_quantile

# Random removals in each repeat.
CONTROLS = 2
# The chance of accusing any of several equal groups.
FALSE_ACCUSATION = 0.05


def _groups(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The groups' names, and each episode's group as an index into them."""
    assert evidence.dataset.groups is not None
    return np.unique(np.asarray(evidence.dataset.groups, str), return_inverse=True)


def group_trials(evidence: Evidence, *, retrains: int, seed: int, episodes: int) -> Trials:
    """A repeat, on shared seeds: all the data, all but each group, and the controls."""
    names, group = _groups(evidence)
    sets = 1 + len(names) + CONTROLS
    if len(names) < 2:
        raise InputError(f"groups: every episode is in the group {str(names[0])!r}, which leaves nothing to compare.")
    if retrains < 2 * sets:
        raise InputError(f"groups: {len(names)} groups need at least {2 * sets} retrains. Raise masks or max_retrains.")

    def trial(i: int) -> Trial:
        repeat, arm = divmod(i, sets)
        kept = group != arm - 1
        if arm > len(names):
            control = repeat * CONTROLS + arm - len(names) - 1
            kept = ~_spread_over(group, int((group == control % len(names)).sum()), stream("groups", seed, control))
        return seeded_trial(kept[evidence.snippets.episode], ("groups", seed, repeat), episodes)

    return trial


def _spread_over(group: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` episodes, from each group in proportion, so that a bad group does not add to the controls' spread."""
    place = np.zeros(len(group))
    for members in (np.flatnonzero(group == each) for each in np.unique(group)):
        place[members] = (rng.permutation(len(members)) + rng.random()) / len(members)
    return place.argsort().argsort() < count


def group_effects(scores: np.ndarray) -> tuple[np.ndarray, float, int, np.ndarray]:
    """From (repeats, sets) scores: the effects, their standard error and its degrees of freedom, and the accused."""
    own, controls = scores[:, :-CONTROLS], scores[:, -CONTROLS:]
    repeats, groups = len(scores), own.shape[1] - 1
    effects = own[:, 0].mean() - own[:, 1:].mean(axis=0)
    residuals = own - own.mean(axis=0) - own.mean(axis=1, keepdims=True) + own.mean()
    free = (repeats - 1) * groups
    noise = (residuals**2).sum() / free
    error = np.sqrt(2 * noise / repeats)
    chance = 1 - FALSE_ACCUSATION / groups
    # Each repeat's luck is taken from the sets that are the same in all repeats.
    varied = controls - own.mean(axis=1, keepdims=True)
    sampling = max(varied.var(ddof=1) - noise, 0)
    usual = np.sqrt(sampling + (sampling + noise) / controls.size + noise / repeats)
    beyond_chance = own[:, 1:].mean(axis=0) - controls.mean() > t_quantile(chance, controls.size - 1) * usual
    return effects, float(error), free, (effects < -t_quantile(chance, free) * error) & beyond_chance


def groups_finding(evidence: Evidence, *, batch: Batch) -> Finding:
    """In the form of a map, with a group's effect shared equally among its snippets."""
    (names, group), records, snippets = _groups(evidence), records_of(evidence, batch), evidence.snippets
    failures, sets = Failures(len(snippets)), 1 + len(names) + CONTROLS
    failures.add(records)
    scores = records.scores[: len(records) // sets * sets].reshape(-1, sets)
    scores = scores[~np.isnan(scores).any(axis=1)]
    if len(scores) < 2:
        raise failures.error()
    effects, error, free, accused = group_effects(scores)
    half = t_quantile(0.975, free) * error
    intervals = [Interval(mean=effect, low=effect - half, high=effect + half) for effect in effects.tolist()]
    rows = [
        {"group": names[g], "episodes": int((group == g).sum()), "effect": effects[g]}
        | {"low": intervals[g]["low"], "high": intervals[g]["high"], "accused": accused[g]}
        for g in np.argsort(effects, kind="stable")
    ]
    facts = {
        "estimator": "groups",
        "retrains": failures.retrains,
        "signal": bool(accused.any()),
        "held_out": {},
        "standouts": [],
        "failures": failures.facts(),
        "episodes_at_step_limit": float(records.timed_out.mean()),
        "groups": {"verdict": _verdict(names.tolist(), intervals, accused, half), "accused": names[accused].tolist()},
    }
    of_snippet = group[snippets.episode]
    size, unknown = np.bincount(of_snippet)[of_snippet], np.full(len(snippets), np.nan)
    arrays = {"score": effects[of_snippet] / size, "stderr": error / size, "shared_stderr": error / size}
    arrays |= {"dropped_agreement": unknown, "accused": accused[of_snippet], "returns": scores.ravel()}
    return with_tables(Finding(facts, arrays, {"groups.csv": table_of(rows)}), evidence.dataset, snippets)


def _verdict(names: list[str], intervals: list[Interval], accused: np.ndarray, margin: float) -> str:
    def effects(groups: np.ndarray) -> str:
        each = (f"{names[g]!r} changes the score by {describe(intervals[g], '+')}" for g in np.flatnonzero(groups))
        return f"Training on the group {', and '.join(each)}"

    if accused.any():
        return f"{effects(accused)}, which chance differences between episodes do not explain."
    if (suspect := np.array([(interval["high"] or 0) < 0 for interval in intervals])).any():
        return (
            f"No group is shown to be harmful. {effects(suspect)}, but with this many groups and retrains, chance "
            "differences between episodes could do as much. More retrains would tell."
        )
    return f"No group is detectably harmful. Each group's effect is known to within {number(margin)}."


def group_ranking(evidence: Evidence, *, found: Reduction) -> Finding:
    arrays = evidence.finding(found).arrays
    # If every group looks harmful alone, the least harmful one stays.
    candidate = ~arrays["accused"] | (arrays["score"] == arrays["score"].max())
    return as_finding(evidence, "groups", arrays["score"], candidate, {})
