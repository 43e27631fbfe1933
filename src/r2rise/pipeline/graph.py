"""A study as a graph of steps, and the readable names under which their files are published."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from r2rise import __version__
from r2rise.pipeline import costs
from r2rise.pipeline.paths import RESULTS, Node, folder_name
from r2rise.pipeline.plan import Batch, Experiment, Source
from r2rise.pipeline.study import Study

EXPORT_NAMES = {"npz": "curated.npz", "imitation": "curated-imitation", "minari": "curated-minari"}


@dataclasses.dataclass
class Step:
    """How one cached folder is made: from which files and retrains, and for whom."""

    node: Node
    owner: Any
    files: list[Path] = dataclasses.field(default_factory=list)
    batches: list[Batch] = dataclasses.field(default_factory=list)
    seconds: float = 1.0

    @property
    def needs(self) -> set[Path]:
        return {file.parent for file in self.files} | {batch.node.folder for batch in self.batches}


class Graph:
    def __init__(self, study: Study) -> None:
        self.study, self.config = study, study.config
        self.sources = [Source(study, env) for env in self.config.env]
        self.experiments = [experiment for source in self.sources for experiment in source.experiments]
        self.folder = RESULTS / self.config.name

    @cached_property
    def steps(self) -> dict[Path, Step]:
        steps = [self.report]
        for source in self.sources:
            steps += [*_source_steps(source), *_figure_steps(source)]
        for experiment in self.experiments:
            steps += _experiment_steps(experiment)
        return {step.node.folder: step for step in steps}

    @cached_property
    def seconds_after(self) -> dict[Path, float]:
        """For each cached folder, the longest chain of work that waits for it."""
        needs = {folder: step.needs & self.steps.keys() for folder, step in self.steps.items()}
        after = dict.fromkeys(needs, 0.0)
        for folder in reversed(list(TopologicalSorter(needs).static_order())):
            step = self.steps[folder]
            chain = after[folder] + step.seconds * (step.owner.count if isinstance(step.owner, Batch) else 1)
            after |= {earlier: max(after[earlier], chain) for earlier in needs[folder]}
        return after

    @cached_property
    def report(self) -> Step:
        files = [file for source in self.sources for file in source.unpacked]
        for experiment in self.experiments:
            files += [experiment.map / "map.npz", experiment.summary / "summary.npz"]
            files += [experiment.curves / "curves.npz"] if experiment.config.curves.shares else []
            files += [experiment.curation / "curation.npz"] if experiment.curation_batches else []
        batches = [batch for experiment in self.experiments for batch in experiment.batches()]
        settings = {"files": list(map(str, files)), "config": self.config.model_dump_json(), "by": __version__}
        return Step(Node("report", "report", settings), self, files, batches, 3.0)

    @cached_property
    def published(self) -> dict[Path, Path]:
        """Each readable name, with the cached file that it is a copy of."""
        names = {Path(name): self.report.node / name for name in ("report.html", "config.yaml")}
        for source in self.sources:
            env = Path(folder_name(source.env))
            for step in _figure_steps(source):
                name = step.node.settings["figure"]
                names |= {env / "figures" / f"{name}.{kind}": step.node / f"figure.{kind}" for kind in ("png", "csv")}
            for experiment in source.experiments:
                files = _tables(experiment)
                for kind, node in experiment.exports.items():
                    files[EXPORT_NAMES[kind]] = node / EXPORT_NAMES[kind]
                names |= {env / folder_name(experiment.learner) / name: file for name, file in files.items()}
        return {self.folder / name: file for name, file in names.items()}


def _tables(experiment: Experiment) -> dict[str, Path]:
    nodes = {"importance.csv": experiment.map, "episodes.csv": experiment.map, "summary.json": experiment.summary}
    if experiment.config.curves.shares:
        nodes["curves.csv"] = experiment.curves
    if experiment.curation_batches:
        nodes["curated.csv"] = experiment.curation
    return {name: node / name for name, node in nodes.items()}


def _source_steps(source: Source) -> Iterator[Step]:
    facts, episode = source.facts, costs.episode_seconds(source.facts)
    yield Step(source.expert, source, seconds=costs.expert_seconds(facts, source.expert.settings["ppo"]["steps"]))
    yield Step(source.demos, source, source.expert_inputs, seconds=3 + 3 * source.record.episodes * episode)
    yield Step(source.random_play, source, seconds=1 + source.config.episodes * episode)


def _experiment_steps(experiment: Experiment) -> Iterator[Step]:
    source = experiment.source
    data = source.unpacked
    for batch in experiment.batches():
        files = data + [node / "map.npz" for node in batch.maps]
        files += source.expert_inputs if experiment.settings.get("encoder") == "expert" else []
        yield Step(batch.node, batch, files, batch.after, experiment.seconds)
    yield Step(experiment.map, experiment, data, experiment.random)
    yield Step(experiment.curves, experiment, data, experiment.curve_batches)
    yield Step(experiment.curation, experiment, data, experiment.curation_batches)
    for node in experiment.exports.values():
        yield Step(node, experiment, [*data, source.demos / "demos.zarr", experiment.curation / "curation.npz"])
    files = [*data, experiment.map / "map.npz", source.random_play / "returns.npz"]
    files += [experiment.curation / "curation.npz"] if experiment.curation_batches else []
    yield Step(experiment.summary, experiment, files, [experiment.one_mask])


def _figure_steps(source: Source) -> Iterator[Step]:
    config, experiments = source.config, source.experiments

    def figure(name: str, files: list[Path], batches: list[Batch]) -> Step:
        parents = {"files": list(map(str, files)), "retrains": [[batch.node.key, batch.count] for batch in batches]}
        node = Node("figure", f"{source.env}-{name}", parents | {"figure": name})
        return Step(node, source, source.unpacked + files, batches, 3.0)

    maps = [experiment.map / "map.npz" for experiment in experiments]
    yield figure("maps", maps, [])
    if curves := [experiment.curves / "curves.npz" for experiment in experiments if experiment.config.curves.shares]:
        yield figure("curves", curves, [])
    if curated := [experiment.curation / "curation.npz" for experiment in experiments if experiment.curation_batches]:
        yield figure("curation", curated, [])
    if config.paper_figures or source.facts.images:
        yield figure("frames", maps, [])
    if config.paper_figures:
        yield figure("segments", [], [experiment.segments for experiment in experiments])
        if len(experiments) > 1:
            yield figure("deviation", maps, [])
        for experiment in experiments:
            if experiment.learner == "gail":
                yield figure("transfer", [], [experiment.transfer])
