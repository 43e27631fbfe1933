"""The cached files that a study needs and what each is made from. The workflow's rules only wire these together."""

import dataclasses
import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from r2rise.config.environment import Record
from r2rise.config.fields import IMPORT_PATH
from r2rise.config.learners import BC
from r2rise.experts import recipe
from r2rise.pipeline import costs, shards
from r2rise.pipeline.paths import Node
from r2rise.pipeline.study import Study, task_for

# Small networks that train together; more no longer fit the processor's cache.
STACK = 25
CURATION_ROUND = 50


@dataclasses.dataclass(eq=False)
class Source:
    """An environment with its demonstrations."""

    study: Study
    env: str

    def __post_init__(self) -> None:
        self.facts = self.study.envs[self.env]
        self.config = self.facts.config
        self.task = task_for(self.config, self.env)
        self.evaluation_task = dataclasses.replace(
            self.task, max_episode_steps=self.config.max_episode_steps, metric=self.config.metric
        )
        given = self.config.random_actions
        self.random_actions = given if given is not None else 0.1 if self.facts.game else 0.0
        # Atari is recorded as in the paper.
        unset = {"frames": 1000, "greedy": False} if self.facts.game else {"greedy": True}
        self.record = Record(**unset | self.config.record.model_dump(exclude_none=True))

    def code(self, *names: str | None) -> list[str]:
        return [self.facts.digests[name] for name in names if name in self.facts.digests]

    @cached_property
    def identity(self) -> dict[str, Any]:
        settings = dataclasses.asdict(self.task) | {"code": self.code(self.env, *(p for p, _ in self.task.wrappers))}
        return {key: value for key, value in settings.items() if value and key != "metric"}

    @cached_property
    def evaluation(self) -> dict[str, Any]:
        settings = self.config.model_dump(include={"max_episode_steps", "metric", "episodes"})
        return settings | {
            "env": self.identity,
            "random_actions": self.random_actions,
            "code": self.code(self.config.metric),
        }

    @cached_property
    def expert(self) -> Node:
        expert = self.config.expert
        ppo = (recipe.ATARI if self.facts.game else recipe.OTHER) | expert.ppo.model_dump(exclude_none=True)
        ppo["steps"] = expert.steps or ppo["steps"]
        return Node("expert", self.env, {"env": self.identity, "ppo": ppo, "seed": expert.seed})

    @cached_property
    def shipped_expert(self) -> Path | None:
        return recipe.shipped_weights(self.expert.settings) if self.config.expert.pretrained else None

    @property
    def expert_file(self) -> Path:
        return self.shipped_expert or self.expert / "expert.npz"

    @property
    def expert_inputs(self) -> list[Path]:
        trained_here = not (self.config.demos or self.config.expert.policy or self.shipped_expert)
        return [self.expert_file] if trained_here else []

    @cached_property
    def demos(self) -> Node:
        config = self.config
        if config.demos:
            settings: dict[str, Any] = {"content": self.code(config.demos), "action_scale": config.action_scale}
            return Node("imported", self.env, settings | {"env": self.identity})
        policy = config.expert.policy or ""
        settings = {
            "expert": self.code(policy) or [self.expert.key, recipe.digest_of(self.shipped_expert)],
            "function": policy if IMPORT_PATH.fullmatch(policy) else None,
            "record": self.record.model_dump(),
            "turn": config.snippet if self.record.planted_share else None,
            "code": self.code(self.record.planted_operator),
        }
        return Node("recorded", self.env, settings | {"env": self.identity})

    @property
    def unpacked(self) -> list[Path]:
        return [self.demos / "index.npz", self.demos / "planes.bin"]

    @cached_property
    def random_play(self) -> Node:
        return Node("random_play", self.env, self.evaluation)

    @cached_property
    def experiments(self) -> list["Experiment"]:
        return [Experiment(self, learner) for learner in self.config.learners]


@dataclasses.dataclass(eq=False)
class Batch:
    """Retrains numbered from 0, whose masks come from `kind` and `options` (see trials.py).

    The count is not in the hash, so a larger batch reuses a smaller one's retrains.
    """

    experiment: "Experiment"
    kind: str
    options: dict[str, Any]
    count: int
    # What the masks are computed from.
    after: list["Batch"] = dataclasses.field(default_factory=list)
    maps: list[Node] = dataclasses.field(default_factory=list)

    @cached_property
    def node(self) -> Node:
        parents = {"after": [[b.node.key, b.count] for b in self.after], "maps": [node.key for node in self.maps]}
        settings = {"retrain": self.experiment.identity, "kind": self.kind, **self.options, **parents}
        return Node("retrains", f"{self.experiment.label}-{self.kind}", settings)

    @property
    def stack(self) -> int:
        if not self.experiment.stacks:
            return 1
        # An even number of equal stacks keeps two cores busy to the end.
        return (
            STACK
            if self.kind == "random"
            else max(1, math.ceil(self.count / (2 * math.ceil(self.count / STACK / 2 or 1))))
        )

    def cover(self, workers: shards.Workers = shards.Workers()) -> list[Path]:  # noqa: B008
        stored, seconds = shards.stored_shards(self.node.folder), self.experiment.seconds
        found = shards.cover(self.count, stored, stack=self.stack, seconds=seconds, workers=workers)
        return [self.node / shard.name for shard in found]


@dataclasses.dataclass(eq=False)
class Experiment:
    """One learner on one source."""

    source: Source
    learner: str

    def __post_init__(self) -> None:
        facts = self.source.facts
        self.config = facts.learners[self.learner]
        self.label = f"{self.source.env}-{self.learner}"
        self.stacks = self.learner == "bc" and not facts.images
        training = costs.training_seconds(facts, self.learner, self.settings)
        self.seconds = self.config.retrain_seconds or training + self.config.episodes * costs.episode_seconds(facts)

    @cached_property
    def settings(self) -> dict[str, Any]:
        images = self.source.facts.images
        if self.learner == "gail":
            return self.config.gail.model_dump(exclude=None if images else {"encoder"})
        section = getattr(self.config, self.learner, None)
        if isinstance(section, BC):
            return section.for_observations(images=images)
        return self.config.learner_kwargs.get(self.learner, {})

    @cached_property
    def identity(self) -> dict[str, Any]:
        learner = {"name": self.learner, "settings": self.settings, "code": self.source.code(self.learner)}
        data = {"demos": self.source.demos.key, "snippet": self.config.snippet}
        return data | {"learner": learner, "evaluation": self.source.evaluation}

    @cached_property
    def random(self) -> list[Batch]:
        config = self.config
        pairs = [(level, seed) for level in sorted(config.levels) for seed in sorted(config.seeds)]
        return [Batch(self, "random", {"level": level, "seed": seed}, config.masks) for level, seed in pairs]

    @cached_property
    def one_mask(self) -> Batch:
        level = sorted(self.config.levels)[len(self.config.levels) // 2]
        return Batch(self, "one_mask", {"level": level, "seed": min(self.config.seeds)}, self.config.controls)

    @cached_property
    def map(self) -> Node:
        settings = {"retrains": [batch.node.key for batch in self.random], "masks": self.config.masks}
        return Node("map", self.label, settings | {"estimator": self.config.estimator})

    @cached_property
    def curve_batches(self) -> list[Batch]:
        """The random line is apart from the other two, because it does not depend on the map."""
        shares = sorted(self.config.curves.shares)
        count = len(shares) * self.config.curves.repeats
        return [
            Batch(self, "curve", {"shares": shares, "lines": ["most", "least"]}, 2 * count, maps=[self.map]),
            Batch(self, "curve", {"shares": shares, "lines": ["random"]}, count),
        ]

    @cached_property
    def curves(self) -> Node:
        return Node("curves", self.label, {"retrains": [[b.node.key, b.count] for b in self.curve_batches]})

    @cached_property
    def curation_batches(self) -> list[Batch]:
        """Rounds of search, then the check on fresh seeds. Together they stay within the budget."""
        budget, seed = self.config.curation.budget, min(self.config.seeds)
        if not budget:
            return []
        repeats = min(max(4, budget // 30), 20)
        search = budget - 3 * repeats
        rounds = max(2, math.ceil(search / CURATION_ROUND))
        batches: list[Batch] = []
        for number in range(rounds):
            batches.append(Batch(self, "search", {"round": number, "seed": seed}, search // rounds, list(batches)))
        return [*batches, Batch(self, "check", {"seed": seed}, 3 * repeats, batches)]

    @cached_property
    def curation(self) -> Node:
        return Node("curation", self.label, {"retrains": [[b.node.key, b.count] for b in self.curation_batches]})

    @cached_property
    def exports(self) -> dict[str, Node]:
        formats = self.config.curation.export if self.curation_batches else []
        return {name: Node("export", self.label, {"curation": self.curation.key, "format": name}) for name in formats}

    @cached_property
    def summary(self) -> Node:
        parents = [self.map.key, self.curation.key, self.one_mask.node.key, self.source.random_play.key]
        return Node("summary", self.label, {"parents": parents, "controls": self.config.controls})

    @cached_property
    def segments(self) -> Batch:
        """Figure 3: ten masks of ten segments, then ten more retrains on the first."""
        return Batch(self, "segments", {"seed": min(self.config.seeds)}, 20)

    @cached_property
    def transfer(self) -> Batch:
        """Figure 6: the better half by each learner's map, and a random half."""
        maps = [experiment.map for experiment in self.source.experiments]
        return Batch(self, "transfer", {}, (len(maps) + 1) * self.config.curves.repeats, maps=maps)

    def batches(self) -> Iterator[Batch]:
        yield from [*self.random, self.one_mask, *self.curve_batches, *self.curation_batches]
        if self.config.paper_figures:
            yield from [self.segments, self.transfer] if self.learner == "gail" else [self.segments]
