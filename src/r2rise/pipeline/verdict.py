"""What a map is worth, in plain words, and what to change when it is worth nothing."""

from typing import Any

import numpy as np

from r2rise.attribution.holdout import FEWEST_MASKS
from r2rise.data.snippets import Snippets
from r2rise.pipeline.importance import Map
from r2rise.stats import describe, mean_interval, number

# Retraining noise dwarfs the masks' effect when it makes up this much of the variance between masks.
NOISY = 0.7


def judge_map(
    found: Map, snippets: Snippets, random_play: np.ndarray, one_mask: np.ndarray, level: int
) -> dict[str, Any]:
    """`random_play` has random actions' episode returns; `one_mask` the scores of retrains on one mask of `level`."""
    facts = found.facts
    held_out = facts["held_out"][facts["estimator"]]
    policies, chance = mean_interval(found.returns), mean_interval(random_play)
    between = found.returns[found.levels == level]
    one_mask = one_mask[~np.isnan(one_mask)]
    spread = {
        "between_masks": float(between.std(ddof=1)) if len(between) > 1 else None,
        "on_one_mask": float(one_mask.std(ddof=1)) if len(one_mask) > 1 else None,
        "from_episodes": float(np.sqrt(found.episode_noise[found.levels == level].mean())) if len(between) else None,
    }
    problems = {}
    if all(np.ptp(found.returns[found.levels == each]) == 0 for each in set(found.levels)):
        problems["all_equal"] = (
            f"Every policy of a level scores the same ({number(found.returns.mean())} on average), so there is nothing "
            "to explain. If that is the best score, remove more (levels: [90]) or raise max_episode_steps."
        )
    elif not facts["signal"]:
        problems |= _why_no_signal(len(found.returns), (held_out["high"] - held_out["low"]) / 2, spread)
    if not _beats(policies, chance):
        problems["untrained"] = (
            f"The learner does no better than an untrained one: its policies score {describe(policies)} and random "
            f"actions {describe(chance)}. Train for more steps, and check that the demonstrations come from this env."
        )
    if facts["failures"]["count"]:
        problems["failures"] = _failures(facts, snippets)

    predicts = f"rank correlation {held_out['mean']:.2f} (95% interval {held_out['low']:.2f} to {held_out['high']:.2f})"
    if facts["signal"]:
        verdict = f"The map has signal: it predicts the returns of masks it was not fitted on, with {predicts}."
    else:
        verdict = (
            f"No detectable signal: on masks it was not fitted on, the map has {predicts}. Do not act on its scores."
        )
    return facts | {
        "verdict": verdict,
        "problems": problems,
        "policies": policies,
        "random_play": chance,
        "spread": spread,
    }


def _beats(a: Any, b: Any) -> bool:
    margins = [interval["mean"] - interval["low"] for interval in (a, b) if interval["low"] is not None]
    return b["mean"] is None or bool(a["mean"] - b["mean"] > np.linalg.norm(margins))


def _why_no_signal(retrains: int, margin: float, spread: dict[str, Any]) -> dict[str, str]:
    between, episodes = spread["between_masks"], spread["from_episodes"]
    problems = {}
    noise = max(spread["on_one_mask"] or 0, episodes or 0)
    if between and retrains >= FEWEST_MASKS and noise**2 > NOISY * between**2:
        fix = "Raise episodes" if episodes**2 > noise**2 / 2 else "Train for more steps or at a lower lr"
        problems["noise"] = (
            f"Noise dwarfs the masks' effect: scores have a standard deviation of {number(between)} between masks, and "
            f"of {number(noise)} with no change of mask. {fix}, or make masks differ more with a longer snippet or a "
            "higher level."
        )
    problems["budget"] = (
        f"{retrains} masks can only detect a correlation above about {margin:.2f}. Four times "
        "as many halve that, and the cached ones are reused."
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
