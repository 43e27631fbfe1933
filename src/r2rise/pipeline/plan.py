"""A whole study: every cached folder that it needs, and the readable names under which files are published."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from r2rise import __version__
from r2rise.pipeline.given_files import paths_in
from r2rise.pipeline.nodes import Node, ReportNode
from r2rise.pipeline.publish import Edition, Manifest, Origin
from r2rise.pipeline.source import Source
from r2rise.pipeline.study import Study

IN_THE_REPORT = ("map", "ranking", "curves", "curation", "summary", "showcase")


def with_ancestors(nodes: Iterable[Node]) -> list[Node]:
    """Each once, after its parents."""
    found: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in found:
            for parent in node.parents:
                visit(parent)
            found[node] = None

    for node in nodes:
        visit(node)
    return list(found)


class Plan:
    def __init__(self, study: Study) -> None:
        self.study, self.config, self.cache = study, study.config, study.cache
        self.folder = study.cache.parent / self.config.name
        self.sources = [Source(study, env) for env in study.envs]
        self.experiments = [experiment for source in self.sources for experiment in source.experiments.values()]

    @cached_property
    def report(self) -> ReportNode:
        findings = [node for experiment in self.experiments for node in experiment.findings_among(IN_THE_REPORT)]
        reasons = {source.env: source.facts.audit_reasons for source in self.sources}
        return ReportNode(
            study=self.study,
            sources=self.sources,
            stage="report",
            function="write_report",
            label="report",
            settings={"config": self.config.model_dump_json(), "version": __version__, "audit_reasons": reasons},
            runs=["r2rise.report.write", "r2rise/report/*", "r2rise.pipeline.jobs.present"],
            parents=[*(source.demos for source in self.sources), *findings],
            files=["report.html", "config.yaml"],
            published=["report.html", "config.yaml"],
            seconds=1,
            imports=["r2rise.report.write"],
        )

    @cached_property
    def published(self) -> dict[str, tuple[Node, str]]:
        """For each name below the study's folder, the node and the file in it that it is a copy of."""
        names: dict[str, tuple[Node, str]] = {file: (self.report, file) for file in self.report.published}
        for source in self.sources:
            for figure, drawn in source.figures.items():
                names |= {f"{source.name}/figures/{figure}{Path(f).suffix}": (drawn, f) for f in drawn.published}
        for experiment in self.experiments:
            for node in [*experiment.findings.values(), *experiment.exports]:
                names |= {f"{experiment.name}/{Path(file).name}": (node, file) for file in node.published}
        return names

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """By key."""
        return {node.key: node for node in with_ancestors(node for node, _ in self.published.values())}

    @cached_property
    def edition(self) -> Edition:
        origins = {}
        for source in self.sources:
            own = (node for name, (node, _) in self.published.items() if name.startswith(f"{source.name}/"))
            showcases = (each.showcase for each in source.experiments.values() if each.showcase)
            uses = [node.key for node in [*with_ancestors([*own, *showcases]), self.report]]
            # The demonstrations may be another study's store.
            uses += [path.parent.name for path in paths_in(source.config.demos) if self.cache.name in path.parts]
            origins[source.name] = Origin(data=source.facts.fingerprints.get("demos", ""), uses=uses)
        return Edition({name: node / file for name, (node, file) in self.published.items()}, origins)

    def is_published(self) -> bool:
        """Whether every result is in the cache, with a current copy in the study's folder."""
        manifest = Manifest.read(self.folder)
        cached = all(path.exists() for node, _ in self.published.values() for path in node.outputs)
        return cached and all(self.edition.is_current(name, self.folder, manifest) for name in self.published)
