"""One environment of a study: its expert, its demonstrations and its figures."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from r2rise.attribution.design import RANDOM_EPISODES, designs
from r2rise.attribution.results import Results
from r2rise.config import Config
from r2rise.config.budget import BudgetSettings
from r2rise.config.data import DataSettings
from r2rise.config.learners import LearnerSettings
from r2rise.config.study_file import NO_ENV
from r2rise.data import dataset
from r2rise.data.snippets import Snippets
from r2rise.experts import recipe
from r2rise.pipeline.experiment import FORMATS, Experiment
from r2rise.pipeline.layout import folder_name
from r2rise.pipeline.nodes import Node, SourceNode
from r2rise.pipeline.study import Study, task_for

# A setting is in the hash of every retrain unless it is here, so a new one cannot be forgotten.
NOT_IN_EVERY_RETRAIN = {
    *BudgetSettings.model_fields,  # each step has those that it uses as its options
    *LearnerSettings.model_fields,  # each learner has its own
    "command",
    *("demos", "rollouts", "outcomes", "expert", "record", "groups", "watch"),  # these count by what they give
    *("name", "overrides", "env"),
}
NOT_IN_THE_DATASET = {"demos", "snippet", "groups"}


class Source:
    def __init__(self, study: Study, env: str) -> None:
        self.study, self.env, self.facts = study, env, study.envs[env]
        self.config: Config = self.facts.config
        self.name = folder_name(env)
        self.has_simulator = env != NO_ENV
        self.task, self.evaluation_task = task_for(self.config, env), task_for(self.config, env, evaluation=True)
        given = self.config.random_actions
        self.random_actions = given if given is not None else 0.1 if self.facts.game else 0.0
        # A stand-in is trained, but has no design of its own.
        self.trained = {learner: Experiment(self, learner) for learner in self.facts.learners}
        self.experiments = {learner: self.trained[learner] for learner in self.config.learners}
        configs = {learner: each.config for learner, each in self.experiments.items()}
        self.designs = designs(env, configs, {learner: each.costs for learner, each in self.trained.items()})
        # Two designs may share a step.
        self.steps: dict[str, Node] = {}

    def _node(self, stage: str, function: str, label: str | None = None, **details: Any) -> SourceNode:
        label = label or self.env
        return SourceNode(study=self.study, source=self, stage=stage, function=function, label=label, **details)

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {key: value for key, value in dataclasses.asdict(self.task).items() if value and key != "metric"}

    @cached_property
    def simulation_code(self) -> list[str]:
        wrappers = [path for path, _ in self.config.wrappers]
        return ["r2rise.environments", *self.facts.env_code, *wrappers, *self.config.watch, self.study.prelude or ""]

    @cached_property
    def evaluation(self) -> dict[str, Any]:
        return self.config.model_dump(exclude=NOT_IN_EVERY_RETRAIN) | {"env": self.env}

    @cached_property
    def evaluation_code(self) -> list[str]:
        return [self.config.metric, *self.simulation_code]

    @cached_property
    def expert(self) -> SourceNode:
        expert, images = self.config.expert, self.facts.images
        ppo = (recipe.ATARI if self.facts.game else recipe.OTHER) | expert.ppo.model_dump(exclude_none=True)
        ppo["steps"] = expert.steps or ppo["steps"]
        return self._node(
            "expert",
            "train_expert",
            settings={"env": self.identity, "ppo": ppo, "seed": expert.seed},
            runs=["r2rise.experts.train", *self.simulation_code],
            files=["expert.npz"],
            seconds=ppo["steps"] * (1.8e-3 if images else 1.3e-4),
            # ALE steps each game on a thread, and a CNN's updates take two.
            threads=8 if self.facts.game else 2 if images else 1,
            uses_gpu=images,
            imports=["r2rise.experts.train"],
        )

    @cached_property
    def shipped_expert(self) -> Path | None:
        return recipe.shipped_weights(self.expert.settings) if self.config.expert.pretrained else None

    @property
    def expert_file(self) -> Path:
        return self.shipped_expert or self.expert / "expert.npz"

    @property
    def experts_to_train(self) -> list[Node]:
        return [] if self.config.demos or self.config.expert.policy or self.shipped_expert else [self.expert]

    @cached_property
    def demos(self) -> SourceNode:
        config = self.config
        reading = config.model_dump(include=DataSettings.model_fields.keys() - NOT_IN_THE_DATASET)
        settings = {"env": self.identity, "content": self.facts.fingerprints.get("demos"), **reading}
        runs = ["r2rise.pipeline.jobs.demos", "r2rise.data.build", "r2rise.environments.names", *self.simulation_code]
        files = [*dataset.FILES, dataset.STORE]
        if config.demos:
            return self._node(
                "imported",
                "import_demos",
                settings=settings,
                runs=[*runs, FORMATS],
                files=files,
                imports=["r2rise.data.build"],
            )
        policy, record = config.expert.policy, config.record.with_defaults(atari=bool(self.facts.game))
        expert = self.facts.fingerprints.get("expert.policy") or policy or recipe.digest_of(self.shipped_expert)
        turn = config.snippet if record.planted_share else None
        return self._node(
            "recorded",
            "record_demos",
            settings=settings | {"expert": expert, "record": record.model_dump(), "turn": turn},
            runs=[*runs, "r2rise.experts.demonstrations", record.planted_operator, policy or ""],
            parents=self.experts_to_train,
            seconds=1 + 3 * record.episodes * self.facts.episode_seconds,
            threads=8 if self.facts.game else 1,
            files=files,
            imports=["r2rise.data.build", "r2rise.experts.load"],
        )

    @cached_property
    def rollouts(self) -> SourceNode:
        """Logged episodes, read into the same spaces as the demonstrations."""
        return self._node(
            "rollouts",
            "import_rollouts",
            settings={"content": self.facts.fingerprints["rollouts"]},
            runs=["r2rise.data.build", FORMATS],
            parents=[self.demos],
            files=dataset.FILES,
            imports=["r2rise.data.build"],
        )

    @cached_property
    def random_play(self) -> SourceNode:
        return self._node(
            "random_play",
            "play_at_random",
            settings=self.evaluation | {"episodes": RANDOM_EPISODES},
            runs=["r2rise.pipeline.jobs.retrains", "r2rise.scoring.simulated", *self.evaluation_code],
            files=["returns.npz"],
            seconds=RANDOM_EPISODES * self.facts.episode_seconds,
        )

    @cached_property
    def figures(self) -> dict[str, SourceNode]:
        from r2rise.report.figures import FIGURES, Outline, figures_for

        reductions = {learner: design.reductions for learner, design in self.designs.items()}
        nodes = {}
        for name in figures_for(Outline(reductions, self.config.paper_figures, self.facts.images)):
            read = [node for each in self.experiments.values() for node in each.findings_among(FIGURES[name].findings)]
            nodes[name] = self._node(
                "figure",
                "draw_figure",
                label=f"{self.env}-{name}",
                settings={"figure": name},
                runs=["r2rise.pipeline.jobs.present", "r2rise.report.figures"],
                parents=[self.demos, *read],
                files=["figure.png", "figure.csv"],
                published=["figure.png", "figure.csv"],
                imports=["pandas", "matplotlib.figure", "matplotlib.backends.backend_agg"],
            )
        return nodes

    @cached_property
    def dataset(self) -> dataset.Dataset:
        return dataset.Dataset(self.demos.folder, self.config.demos, self.config.groups)

    @cached_property
    def snippets(self) -> Snippets:
        return Snippets.cut(self.dataset.episode_ends, self.config.snippet)

    def results(self, among: Sequence[Node]) -> list[Results]:
        """Each learner's results, with those of its findings that are among these nodes."""
        return [results for each in self.experiments.values() if (results := each.results(among)).findings]
