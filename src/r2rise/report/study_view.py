"""One learner's results, as the page's scripts and its template read them."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from r2rise.attribution.results import Results
from r2rise.attribution.steps import Finding
from r2rise.report import traces, views
from r2rise.report.films import films_in
from r2rise.report.grid import colour_limit
from r2rise.report.packing import rounded, text_of
from r2rise.report.patterns import Pattern, find_patterns, snippet_conditions, state_conditions
from r2rise.report.ranking import by_episode, episodes_that_matter, influence_holds, order_of, percentiles
from r2rise.report.recording import Predictions

POLICIES = {"all": "policy on all the data", "curated": "curated policy"}
WORST_STARTS, START_DIMENSIONS = 5, 4


class StudyView:
    def __init__(self, results: Results, audit_reasons: Sequence[str] = ()) -> None:
        # An audit, which knows no step limit, may have found other episodes in the same file.
        self.audit_reasons = audit_reasons if len(audit_reasons) == len(results.dataset.episode_ends) else ()
        self.results, self.summary = results, results.summary
        self.showcase: Finding | None = results.findings.get("showcase")
        curation = results.findings.get("curation")
        self.keep = curation.arrays["keep"] if curation else np.ones(len(results.snippets), bool)
        self.patterns: list[Pattern] = []
        if self.summary["map"]["signal"]:
            conditions = list(snippet_conditions(results.dataset, results.snippets))
            self.patterns = find_patterns(order_of(results), conditions, results.snippets.episode)
        self.episode_order = episodes_that_matter(results)
        self.rollouts = {name: text_of(film.video) for name, film in films_in(self.showcase, "rollout").items()}

    @property
    def predictions(self) -> Predictions | None:
        arrays = self.showcase.arrays if self.showcase else {}
        return Predictions(arrays["predicted_frames"], arrays["predicted"]) if "predicted" in arrays else None

    @property
    def notes(self) -> list[str]:
        """What a reader should know about the showcase."""
        facts = self.showcase.facts if self.showcase else {}
        notes = list(facts.get("problems", []))
        if facts.get("diverged"):
            notes.append("Some episodes went differently when they were replayed, so their pictures are not shown.")
        return notes

    @property
    def groups(self) -> list[dict[str, Any]]:
        """The rows of groups.csv, worst first."""
        table = self.results.table("groups.csv") or {}
        rows = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
        return [row | {"mean": row["effect"]} for row in rows]

    @property
    def starts(self) -> dict[str, Any] | None:
        """The starts from which the showcase's last policy did worst."""
        if not self.showcase or "start_scores" not in self.showcase.arrays:
            return None
        arrays, names = self.showcase.arrays, traces.state_names(self.results.dataset)
        scores, states = arrays["start_scores"], arrays.get("start_states")
        patterns, shown = [], []
        if states is not None:
            conditions = list(state_conditions(states, [f"At the start, “{name}”" for name in names]))
            patterns = find_patterns(scores, conditions, np.arange(len(scores)))
            telling = [each.condition.dimension for each in patterns if each.condition.dimension is not None]
            shown = list(dict.fromkeys(telling + np.flatnonzero(np.ptp(states, axis=0)).tolist()))[:START_DIMENSIONS]
        worst = [i for i in np.argsort(scores, kind="stable")[:WORST_STARTS] if scores[i] < scores.max()]
        return {
            "count": len(scores),
            "median": float(np.median(scores)),
            "at_lowest": int((scores == scores.min()).sum()),
            "patterns": patterns,
            "names": [names[i] for i in shown],
            "worst": [(arrays["start_seeds"][i], scores[i], [] if states is None else states[i, shown]) for i in worst],
        }

    def data(self) -> dict[str, Any]:
        results, snippets, found = self.results, self.results.snippets, self.results.findings["map"]
        place, score, table = percentiles(order_of(results)), found.arrays["score"], found.tables["episodes.csv"]
        centred = score - (score.mean() if found.facts["estimator"] == "rise" else 0)
        agreement = found.arrays["dropped_agreement"]
        stretches = snippets.columns | {
            "keep": self.keep,
            "rank": rounded(place),
            "rank_shade": self._rank_shades(place),
            "score": rounded(score),
            "score_shade": views.shades(centred / colour_limit(centred)),
            "stderr": rounded(found.arrays["stderr"]),
            "agreement": rounded(agreement) if np.isfinite(agreement).any() else None,
        }
        rows, worst_first = np.argsort(table["episode"]), np.lexsort((place, snippets.episode))
        episodes = {
            "rank": rounded(by_episode(results, place)),
            "score": rounded(table["mean_score"])[rows],
            "stderr": rounded(table["stderr"])[rows],
            "focus": snippets.start[worst_first[snippets.start == 0]],
        }
        reasons = {text: i for i, text in enumerate(dict.fromkeys(["", *self.audit_reasons]))}
        if len(reasons) > 1:
            episodes["reason"] = np.array([reasons[text] for text in self.audit_reasons])
        signal = self.summary["map"]["signal"]
        layers = [
            views.layer("ranking", "rank_shade", "worst", "best", diverges=True, faint=not signal),
            views.layer(
                "influence", "score_shade", "hurts", "helps", diverges=True, faint=not influence_holds(results)
            ),
            views.KEPT_LAYER,
        ]
        if results.dataset.planted is not None:
            planted = snippets.total(results.dataset.planted.astype(int)) / snippets.lengths
            stretches |= {"planted": planted, "planted_shade": views.shades(-planted)}
            layers.append(views.layer("planted", "planted_shade", "planted", "the expert's"))

        relevance: dict[int, float] = collections.defaultdict(float)
        for condition, among_worst, among_best, _ in self.patterns:
            if condition.dimension is not None:
                relevance[condition.dimension] += among_worst - among_best
        return views.tables(results.dataset, results.learner, stretches, episodes) | {
            "layers": layers,
            "sort": ["Percentile", 1],
            "first_episode": self.episode_order[0],
            "relevance": relevance,
            "policies": [POLICIES[name] for name in self.showcase.facts["policies"]] if self.showcase else [],
            "rollouts": self.rollouts,
            "reasons": list(reasons),
            "stretch_label": "Snippet",
        }

    def _rank_shades(self, place: np.ndarray) -> np.ndarray:
        """Warm below curation's cut and cool above it, so that the colours tell the same story as the curated set."""
        cut = 50.0 if self.keep.all() else 100 * (1 - self.keep.mean())
        distance = np.where(place < cut, place / cut - 1, (place - cut) / (100 - cut))
        return views.shades(np.sign(distance) * (0.12 + 0.88 * distance**2))
