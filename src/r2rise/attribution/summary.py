"""summary.json: the verdicts, their evidence, and what the study cost."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from r2rise.attribution import curves, verdict
from r2rise.attribution.importance import BLOCK
from r2rise.attribution.steps import Batch, Evidence, Finding, Reduction, records_of
from r2rise.data.dataset import STORE
from r2rise.stats import ranks

FORMAT_VERSION = 1


def summary_finding(
    evidence: Evidence,
    *,
    about: Mapping[str, Any],
    reductions: Mapping[str, Reduction],
    batches: Sequence[Batch],
    level: int,
) -> Finding:
    """`about` has the env, learner, stand_in, scorer and unit; `level` is that of the controls."""
    dataset, snippets, named = evidence.dataset, evidence.snippets, {batch.name: batch for batch in batches}
    found, ranking = (evidence.finding(reductions[name]) for name in ("map", "ranking"))
    curation = dict(evidence.finding(reductions["curation"]).facts) if "curation" in reductions else None
    lead = curves.lead(*curves.line_scores(evidence, named["ends"]).values()) if "ends" in named else None
    judged = verdict.judge_ranking(found, lead, ranking.facts["description"], about["unit"])
    controls = records_of(evidence, named["controls"]).scores if "controls" in named else np.zeros(0)
    random_play = evidence.random_play()
    judged |= verdict.find_problems(found, snippets, random_play, controls, level, judged["signal"])
    costs = {batch: _cost(evidence, batch) for batch in batches}
    if about["stand_in"]:
        judged["verdict"] = f"For the stand-in, {about['stand_in']}: {judged['verdict']}"
    if curation:
        if curation["adopted"]:  # the learner can learn, from better data
            judged["problems"].pop("untrained", None)
        curation["retrains"] = sum(costs[b]["retrains"] for b in batches if b.stage in ("search", "check"))
        if about["stand_in"]:
            curation["verdict"] = f"For the learner itself, {about['learner']}: {curation['verdict']}"
    cost = {name: sum(each[name] for each in costs.values()) for name in ("retrains", "episodes", "steps")}
    cost["episodes"] += 0 if random_play is None else len(random_play)
    if about["stand_in"]:
        cost["learner_retrains"] = sum(costs[b]["retrains"] for b in batches if b.learner == about["learner"])
    if about["scorer"] == "rollouts":
        cost["episodes"] = cost["steps"] = 0
    episodes, score = len(dataset.episode_ends), found.arrays["score"]
    summary = {
        "format_version": FORMAT_VERSION,
        **about,
        "demos": {
            "episodes": episodes,
            "frames": len(dataset),
            "snippets": len(snippets),
            "mean_return": None if dataset.rewards is None else float(dataset.rewards.sum() / episodes),
            "store": str(dataset.folder / STORE),
        },
        "map": found.facts | judged,
        "ranking": ranking.facts,
        "groups": found.facts.get("groups"),
        "planted": None if dataset.planted is None else _planted(score, dataset.planted[snippets.first]),
        "curation": curation,
        "cost": cost,
    }
    return Finding(summary)


def _cost(evidence: Evidence, batch: Batch) -> collections.Counter[str]:
    """Counted, not timed, so that a summary is the same on any machine."""
    cost: collections.Counter[str] = collections.Counter()
    for block in evidence.blocks(batch, BLOCK):
        played = block.returns[block.succeeded].size
        cost.update(retrains=int(block.attempted.sum()), episodes=played, steps=int(block.lengths.sum()))
    return cost


def _planted(score: np.ndarray, planted: np.ndarray) -> dict[str, float | None]:
    """AUROC: the chance that a planted snippet scores below one of the expert's."""
    count, others = int(planted.sum()), int((~planted).sum())
    below = ranks(-score)[planted].sum() - count * (count + 1) / 2
    return {"snippets": count, "auroc": float(below / count / others) if count and others else None}
