"""An audit, as the page's scripts read it."""

import collections
from itertools import pairwise
from typing import Any

import numpy as np

from r2rise.faults.result import FLAG, Audit, Fault
from r2rise.report import views
from r2rise.report.packing import rounded


def worst_faults(audit: Audit) -> list[Fault]:
    """For each episode, its most suspect stretch."""
    worst = {fault.episode: fault for fault in sorted(audit.suspects, key=lambda fault: fault.suspicion)}
    return [worst.get(e, Fault(e, 0, 0, 0.0, "", "")) for e in range(len(audit.dataset.episode_ends))]


def kinds(audit: Audit) -> list[tuple[str, int, Fault]]:
    """Each kind of fault that was flagged, commonest first, with the episodes that have it and its worst case."""
    flagged = collections.defaultdict(list)
    for fault in sorted(audit.flagged, key=lambda fault: -fault.suspicion):
        flagged[fault.kind].append(fault)
    rows = [(kind, len({fault.episode for fault in faults}), faults[0]) for kind, faults in flagged.items()]
    return sorted(rows, key=lambda row: -row[1])


def audit_data(audit: Audit) -> dict[str, Any]:
    reasons = {text: i for i, text in enumerate(dict.fromkeys(["", *(fault.reason for fault in audit.flagged)]))}

    def columns(faults: list[Fault]) -> dict[str, Any]:
        reason = [reasons[fault.reason] if fault.suspicion >= FLAG else 0 for fault in faults]
        return {"suspicion": rounded([fault.suspicion for fault in faults]), "reason": reason}

    tiles, worst = _tiles(audit), worst_faults(audit)
    stretches = {name: np.array([getattr(tile, name) for tile in tiles]) for name in ("episode", "start", "stop")}
    suspicion = np.array([tile.suspicion for tile in tiles]) / FLAG
    # What is not flagged stays pale, so that it does not look like a finding.
    shade = views.shades(-np.where(suspicion < 1, 0.2 * suspicion**2, 0.5 + 0.2 * suspicion))
    stretches |= columns(tiles) | {"keep": np.ones(len(tiles), bool), "shade": shade}
    episodes = columns(worst) | {"focus": [fault.start for fault in worst]}
    return views.tables(audit.dataset, "audit", stretches, episodes) | {
        "layers": [views.layer("suspicion", "shade", "flagged", "ordinary"), views.KEPT_LAYER],
        "sort": ["Suspicion", -1],
        "first_episode": max(worst, key=lambda fault: fault.suspicion).episode,
        "relevance": {},
        "policies": [] if audit.predicted is None else ["policies that never saw this episode"],
        "reasons": list(reasons),
        "stretch_label": "Stretch",
    }


def _tiles(audit: Audit) -> list[Fault]:
    """Every frame in one stretch: the most suspect that covers it, or an ordinary one."""
    suspects, tiles = collections.defaultdict(list), []
    for fault in audit.suspects:
        suspects[fault.episode].append(fault)
    for episode, length in enumerate(audit.dataset.episode_lengths.tolist()):
        owner = np.zeros(length, int)
        faults = [Fault(episode, 0, length, 0.0, "", ""), *sorted(suspects[episode], key=lambda f: f.suspicion)]
        for i, fault in enumerate(faults):
            owner[fault.start : fault.stop] = i
        edges = [0, *(np.flatnonzero(np.diff(owner)) + 1).tolist(), length]
        tiles += [faults[owner[start]]._replace(start=start, stop=stop) for start, stop in pairwise(edges)]
    return tiles
