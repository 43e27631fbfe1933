"""One learner in one environment: its design's steps as cached folders, and reading their results back."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from r2rise import archive
from r2rise.attribution.budget import Costs
from r2rise.attribution.records import Records, read_blocks
from r2rise.attribution.results import Results
from r2rise.attribution.steps import Batch, Finding, Reduction, Step
from r2rise.data.dataset import Dataset
from r2rise.data.export import published_name
from r2rise.data.snippets import Snippets
from r2rise.learners import recipe
from r2rise.pipeline.code import module_of
from r2rise.pipeline.layout import folder_name
from r2rise.pipeline.nodes import FINDING, BatchNode, ExperimentNode, FindingNode, Node

if TYPE_CHECKING:
    from r2rise.attribution.design import Design
    from r2rise.pipeline.source import Source

SUMMARY = "summary.json"
# Past this, the report does without policies of its own to show.
SHOWCASE_RETRAIN_SECONDS = 20
# These are imported by name, as a file needs them.
FORMATS = "r2rise.data.formats.*"
SCORERS = {
    "simulator": "r2rise.scoring.simulated",
    "rollouts": "r2rise.scoring.logged",
    "command": "r2rise.scoring.external",
    "hand": "r2rise.scoring.external",
}


class Experiment:
    """It is also the Evidence that its steps read."""

    def __init__(self, source: "Source", learner: str) -> None:
        self.source, self.learner = source, learner
        self.config = source.facts.learners[learner]
        self.name = f"{source.name}/{folder_name(learner)}"
        self.recipe = recipe(learner, self.config, images=source.facts.images)
        self.is_command = learner == "command"
        self._nodes: dict[Step, Node] = {}

    @property
    def design(self) -> "Design":
        return self.source.designs[self.learner]

    @cached_property
    def costs(self) -> Costs:
        """As counted, so that a plan is the same on any machine."""
        config, episode = self.config, self.source.facts.episode_seconds
        if self.is_command:
            return Costs(self.recipe.seconds, 0, config.command.scorer)
        return Costs(self.recipe.seconds, 0, "rollouts") if config.rollouts else Costs(self.recipe.seconds, episode)

    @property
    def stated_seconds(self) -> float | None:
        """`retrain_seconds` is about the learner itself, and not its stand-in."""
        return self.config.retrain_seconds if self.learner in self.source.experiments else None

    def retrain_seconds(self, episodes: int) -> float:
        if self.is_command and not self.config.command.train:
            return 1  # it only writes the subset for a person
        return self.stated_seconds or self.costs.training + episodes * self.costs.episode

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that a retrain depends on, apart from its trial, its parents and the code."""
        source = self.source
        files = {key: source.facts.fingerprints.get(key) for key in ("groups", "outcomes")}
        if self.is_command:
            scoring = {"snippet": self.config.snippet, "scores": source.facts.fingerprints.get("scores by hand")}
        else:
            scoring = source.evaluation
        return scoring | files | {"learner": self.learner, "settings": self.recipe.settings}

    @cached_property
    def retraining_code(self) -> list[str]:
        learner = [type(self.recipe).__module__, *self.recipe.imports, *self.source.facts.learner_code[self.learner]]
        scorer = SCORERS[self.costs.scorer]
        return [
            "r2rise.pipeline.jobs.retrains",
            "r2rise.attribution.retrain",
            scorer,
            *learner,
            *self.source.evaluation_code,
        ]

    @property
    def _inputs(self) -> list[Node]:
        source = self.source
        experts = source.experts_to_train if self.recipe.needs_expert else []
        return [source.demos, *experts, *([source.rollouts] if self.costs.scorer == "rollouts" else [])]

    def _common(self, stage: str, function: str, label: str | None = None) -> dict[str, Any]:
        named = {"stage": stage, "function": function, "label": label or self.name}
        return {"study": self.source.study, "experiment": self, **named}

    def node(self, step: Step) -> Node:
        """A step may follow another learner's."""
        if step.learner != self.learner:
            return self.source.trained[step.learner].node(step)
        if step not in self._nodes:
            node = self._batch_node(step) if isinstance(step, Batch) else self._finding_node(step)
            self._nodes[step] = self.source.steps.setdefault(node.as_parent, node)
        return self._nodes[step]

    def _batch_node(self, batch: Batch) -> BatchNode:
        rule = "command" if self.is_command else batch.stage
        return BatchNode(
            **self._common(batch.stage, "retrain", f"{rule}-{self.name}-{batch.name}"),
            batch=batch,
            settings={
                "retrain": self.identity,
                "name": batch.name,
                "episodes": batch.episodes,
                "options": batch.options,
            },
            runs=[module_of(batch.trials), *self.retraining_code],
            parents=[*self._inputs, *map(self.node, batch.after)],
            seconds=self.retrain_seconds(batch.episodes),
            threads=self.config.command.threads if self.is_command else 1,
            uses_gpu=self.recipe.uses_gpu,
            imports=self.recipe.imports,
        )

    def _finding_node(self, reduction: Step) -> FindingNode:
        assert isinstance(reduction, Reduction)
        is_summary = reduction.name == "summary"
        baseline = [self.source.random_play] if is_summary and self._plays_at_random else []
        published = [*reduction.tables, *([SUMMARY] if is_summary else [])]
        return FindingNode(
            **self._common(reduction.name, "reduce"),
            reduction=reduction,
            settings={"retrain": self.identity, "options": reduction.options},
            runs=["r2rise.pipeline.jobs.findings", module_of(reduction.compute)],
            parents=[self.source.demos, *baseline, *map(self.node, reduction.after)],
            files=[FINDING],
            published=published,
            seconds=0.2,
            imports=["pandas", "scipy.special", "scipy.linalg"],
        )

    @cached_property
    def batches(self) -> list[BatchNode]:
        return [node for node in map(self.node, self.design.batches) if isinstance(node, BatchNode)]

    @cached_property
    def findings(self) -> dict[str, Node]:
        return {name: self.node(reduction) for name, reduction in self.design.reductions.items()}

    @cached_property
    def showcase(self) -> ExperimentNode | None:
        if "map" not in self.findings:
            return None
        affordable = self.retrain_seconds(1) <= SHOWCASE_RETRAIN_SECONDS and self.config.max_retrains is None
        trains = affordable and self.recipe.has_agreement and not self.config.stand_in
        read = [self.findings[name] for name in ("map", "ranking", "curation") if name in self.findings]
        return ExperimentNode(
            **self._common("showcase", "showcase"),
            settings={"retrain": self.identity, "trains": trains},
            runs=["r2rise.report.showcase", *self.retraining_code],
            parents=[*self._inputs, *read],
            files=[FINDING],
            seconds=1 + 2 * trains * self.retrain_seconds(30),
            uses_gpu=trains and self.recipe.uses_gpu,
            imports=["r2rise.report.showcase", *self.recipe.imports],
        )

    @cached_property
    def exports(self) -> list[ExperimentNode]:
        if "curation" not in self.findings:
            return []
        names = {kind: published_name(kind, self.config.demos) for kind in self.config.curation.export}
        return [
            ExperimentNode(
                **self._common("export", "export", f"{self.name}-{kind}"),
                settings={"format": kind},
                runs=["r2rise.pipeline.jobs.findings", "r2rise.data.export", FORMATS],
                parents=[self.source.demos, self.findings["curation"]],
                files=["curated"],
                published=[f"curated/{name}"],
            )
            for kind, name in names.items()
        ]

    def findings_among(self, names: Collection[str]) -> list[Node]:
        nodes = [node for name, node in self.findings.items() if name in names]
        return [*nodes, self.showcase] if "showcase" in names and self.showcase else nodes

    def results(self, among: Collection[Node]) -> Results:
        nodes = (node for node in self.findings_among([*self.findings, "showcase"]) if node in among)
        findings = {node.stage: Finding.load(node / FINDING) for node in nodes}
        return Results(self.source.env, self.learner, self.dataset, self.snippets, findings)

    @property
    def dataset(self) -> Dataset:
        return self.source.dataset

    @property
    def snippets(self) -> Snippets:
        return self.source.snippets

    def blocks(self, batch: Batch, size: int) -> Iterator[Records]:
        return read_blocks(self.node(batch).outputs, batch.count, self.dataset.digest, size)

    def finding(self, reduction: Reduction) -> Finding:
        return Finding.load(self.node(reduction) / FINDING)

    @property
    def _plays_at_random(self) -> bool:
        return self.source.trained[self.design.ranker].costs.scorer == "simulator"

    def random_play(self) -> np.ndarray | None:
        return archive.load(self.source.random_play / "returns.npz")[1]["returns"] if self._plays_at_random else None
