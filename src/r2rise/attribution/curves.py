"""Validation curves: retraining on a ranking's best, its worst and random snippets, on seeds that it never saw."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from r2rise.attribution.masks import highest, seeded_trial
from r2rise.attribution.records import Trial
from r2rise.attribution.steps import Batch, Evidence, Finding, Reduction, Trials, records_of, table_of
from r2rise.seeds import stream
from r2rise.stats import Interval, mean_interval


def line_trials(
    evidence: Evidence, *, source: Reduction | None, lines: list[str], shares: list[int], seed: int, episodes: int
) -> Trials:
    """Lines at one share and repeat have the same seeds, and no two such points do."""
    points = list(itertools.product(shares, lines))
    order = evidence.finding(source).arrays["order" if source.name == "ranking" else "rise"] if source else None

    def trial(i: int) -> Trial:
        repeat, point = divmod(i, len(points))
        share, line = points[point]
        name = ("curve", seed, share, repeat)
        scores = stream(*name).random(len(evidence.snippets)) if order is None else order
        return seeded_trial(highest(-scores if line.endswith("least") else scores, share), name, episodes)

    return trial


def line_scores(evidence: Evidence, batch: Batch) -> dict[str, np.ndarray]:
    """For each of a batch's lines, (repeats, shares)."""
    lines, shares = batch.options["lines"], batch.options["shares"]
    scores = records_of(evidence, batch).scores.reshape(-1, len(shares), len(lines))
    return dict(zip(lines, scores.transpose(2, 0, 1), strict=True))


def lead(ahead: np.ndarray, behind: np.ndarray) -> Interval:
    """The mean lead over all shares and repeats. That it differs between shares only widens the interval."""
    repeats = min(len(ahead), len(behind))
    return mean_interval((ahead[:repeats] - behind[:repeats]).ravel())


def curves_finding(evidence: Evidence, *, batches: Sequence[Batch], repeats: int) -> Finding:
    lines = {line: scores for batch in batches for line, scores in line_scores(evidence, batch).items()}
    rows: list[dict[str, Any]] = [
        {"line": line, "percent_kept": share, **mean_interval(scores)}
        | {"retrains": len(scores), "failed": int(np.isnan(scores).sum())}
        for line in sorted(lines)
        for share, scores in zip(batches[0].options["shares"], lines[line][:repeats].T, strict=True)
    ]
    leads = {line: lead(lines["most"], lines[line]) for line in ("least", "random")}
    return Finding({"rows": rows, "lead_of_most": leads}, tables={"curves.csv": table_of(rows)})
