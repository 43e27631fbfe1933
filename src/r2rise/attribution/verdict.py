"""What a ranking is worth, in plain words, and what to change when it is worth nothing."""

from typing import Any

import numpy as np

from r2rise.attribution.holdout import FEWEST_MASKS
from r2rise.attribution.steps import Finding
from r2rise.data.snippets import Snippets
from r2rise.stats import Interval, describe, is_positive, mean_interval, number

# Retraining noise dwarfs the masks' effect when it makes up this much of the variance between masks.
NOISY = 0.7
# Policies are as good as untrained when they surely lead random actions by less than this many s.d. of an episode.
NEGLIGIBLE_LEAD = 0.5


def judge_ranking(found: Finding, lead: Interval | None, ranking: str, unit: str) -> dict[str, Any]:
    """`lead` is that of the ranking's best end over its worst, where the study retrained on them."""
    facts = found.facts
    if "groups" in facts:
        return {"signal": facts["signal"], "verdict": facts["groups"]["verdict"], "lead": None}
    if "over_rollouts" in facts:
        figure = _correlation(facts["over_rollouts"])
        verdict = (
            f"The map has signal: held-out rollouts prefer the same policies as the others, with reliability {figure}. "
            "No policy was played, so this shows no gain: try a curated set before you rely on it."
            if facts["signal"]
            else f"No detectable signal: held-out rollouts do not clearly prefer the same policies as the others, "
            f"with reliability {figure}. Do not act on the scores; log more rollouts, with outcomes that differ."
        )
        return {"signal": facts["signal"], "verdict": verdict, "lead": None}
    held_out = f"rank correlation {_correlation(facts['held_out'][facts['estimator']])}"
    if lead is None:
        verdict = (
            f"The map has signal: it predicts the {unit} of masks it was not fitted on, with {held_out}."
            if facts["signal"]
            else f"No detectable signal: on masks it was not fitted on, the map has {held_out}. Do not act on it."
        )
        return {"signal": facts["signal"], "verdict": verdict, "lead": None}
    ends = f"retraining on its best snippets instead of its worst changes the {unit} by {describe(lead, '+')}"
    verdict = (
        f"The ranking has signal: on fresh seeds, {ends}. It is {ranking}."
        if is_positive(lead)
        else f"No detectable signal: the likeliest ranking is {ranking}, and on fresh seeds {ends}. Do not act on it."
    )
    second = f" On masks it was not fitted on, the map has {held_out}."
    return {"signal": is_positive(lead), "verdict": verdict + second, "lead": lead}


def find_problems(
    found: Finding, snippets: Snippets, random_play: np.ndarray | None, controls: np.ndarray, level: int, signal: bool
) -> dict[str, Any]:
    """`random_play` has random actions' episode scores; `controls` the scores of retrains on one mask of `level`."""
    returns, levels = found.arrays["returns"], found.arrays.get("levels")
    policies, chance = mean_interval(returns), mean_interval(np.zeros(0) if random_play is None else random_play)
    spread = dict.fromkeys(("between_masks", "on_one_mask", "from_episodes"))
    problems = {}
    if levels is not None:
        spread = {
            "between_masks": _deviation(returns[levels == level]),
            "on_one_mask": _deviation(controls[~np.isnan(controls)]),
            "from_episodes": float(np.sqrt(found.arrays["episode_noise"][levels == level].mean()))
            if level in levels
            else None,
        }
        if not signal and all(np.ptp(returns[levels == each]) == 0 for each in set(levels)):
            problems["all_equal"] = (
                f"Every policy of a level scores the same ({number(returns.mean())} on average), so there is nothing "
                "to explain. If that is the best score, remove more (levels: [90]) or raise max_episode_steps. If it "
                "is a success rate of 0, check that the environment sets the metric's key."
            )
        elif not signal and "over_rollouts" not in found.facts:
            problems |= _why_no_signal(len(returns), spread)
    if random_play is not None and _as_good_as_random(policies, chance, float(np.std(random_play))):
        problems["untrained"] = (
            f"The learner does no better than an untrained one: its policies score {describe(policies)} and random "
            f"actions {describe(chance)}. Train for more steps, and check that the demonstrations come from this env "
            "and that observation_keys are in its order."
        )
    if found.facts["failures"]["count"]:
        problems["failures"] = _failures(found.facts, snippets)
    return {"problems": problems, "policies": policies, "random_play": chance, "spread": spread}


def _correlation(interval: Interval) -> str:
    return "{mean:.2f} (95% interval {low:.2f} to {high:.2f})".format(**interval)


def _deviation(values: np.ndarray) -> float | None:
    return float(values.std(ddof=1)) if len(values) > 1 else None


def _as_good_as_random(policies: Any, chance: Any, episode_deviation: float) -> bool:
    """Only on evidence that the lead is small, never because it is imprecise."""
    if policies["high"] is None or chance["high"] is None:
        return False
    margin = np.hypot(policies["high"] - policies["mean"], chance["high"] - chance["mean"])
    lead = policies["mean"] - chance["mean"]
    return bool(lead <= margin and lead + margin <= NEGLIGIBLE_LEAD * episode_deviation)


def _why_no_signal(retrains: int, spread: dict[str, Any]) -> dict[str, str]:
    between, episodes = spread["between_masks"], spread["from_episodes"]
    problems = {}
    noise = max(spread["on_one_mask"] or 0, episodes or 0)
    if between and retrains >= FEWEST_MASKS and noise**2 > NOISY * between**2:
        # With one episode a policy, its noise cannot be told from training's.
        fix = (
            "Raise episodes" if not episodes or episodes**2 > noise**2 / 2 else "Train for more steps or at a lower lr"
        )
        problems["noise"] = (
            f"Noise dwarfs the masks' effect: scores have a standard deviation of {number(between)} between masks, and "
            f"of {number(noise)} with no change of mask. {fix}, or make masks differ more with a longer snippet or a "
            "higher level."
        )
    problems["budget"] = (
        f"A weaker signal could hide from {retrains} masks. Four times as many halve the map's error, and the cached "
        "ones are reused."
    )
    return problems


def _failures(facts: dict[str, Any], snippets: Snippets) -> str:
    failures = facts["failures"]
    named = [f"episode {snippets.episode[j]} frame {snippets.start[j]}" for j in failures["suspect_snippets"][:5]]
    blame = f" Nearly all of them kept the snippet at {', '.join(named)}: look at those frames." if named else ""
    return (
        f"{failures['count']} of {facts['retrains']} retrains failed and are left out, so the map describes only the "
        f"masks that trained, and is biased if failure depends on the data.{blame} "
        f"The commonest cause: {next(iter(failures['reasons']))}"
    )
