"""What the page shows that needs a model or a renderer. It illustrates a study's verdict, and plays no part in it."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from r2rise.attribution.results import Results
from r2rise.attribution.steps import Finding
from r2rise.data.batches import split
from r2rise.environments import Task, make_simulator
from r2rise.environments.simulator import Simulator
from r2rise.learners import Learner, Lesson, Policies
from r2rise.report import films, rollouts, traces
from r2rise.report.ranking import episodes_that_matter
from r2rise.scoring.simulated import evaluate
from r2rise.seeds import seed_for

# Each costs a second or two in a light environment. They are counts, so that the page is the same on any machine.
REPLAYED_PICTURES, PREDICTED_FRAMES, PLAYING_SECONDS = 1000, 200_000, 1.5
FEWEST_STARTS, MOST_STARTS, COMPARED_STARTS = 9, 100, 9


def make_showcase(results: Results, learner: Learner | None, task: Task | None, random_actions: float = 0.0) -> Finding:
    """With a learner: what policies would have done and, with a task too, their rollouts. With a task: replays."""
    showcase = _Showcase(results, task)
    with showcase.trying("Rendering the environment"):
        showcase.try_renderer()
        showcase.replay_demonstrations()
    if learner is not None:
        with showcase.trying("Training and playing a policy"):
            policies = showcase.train(learner)
            showcase.predict(policies)
            if task is not None:
                showcase.play(policies, make_simulator(task), random_actions)
    return Finding(showcase.facts, showcase.arrays)


@dataclasses.dataclass
class _Showcase:
    results: Results
    task: Task | None
    renders: bool = False

    def __post_init__(self) -> None:
        self.dataset = self.results.dataset
        self.arrays: dict[str, np.ndarray] = {}
        self.facts: dict[str, Any] = {"films": {"episode": {}, "rollout": {}}, "policies": [], "problems": []}

    @contextlib.contextmanager
    def trying(self, what: str) -> Iterator[None]:
        """A renderer that needs a screen, say, must not cost the user the report. The page says what failed."""
        try:
            yield
        except (MemoryError, OSError):
            raise
        except Exception as error:
            logging.exception("%s failed", what)
            self.facts["problems"].append(f"{what} for this page failed: {type(error).__name__}: {error}"[:300])

    def try_renderer(self) -> None:
        if self.task is not None and not self.dataset.images and (env := self.task.make_rendering_env()):
            with env:
                env.reset(seed=0)
                self.renders = env.render() is not None

    def replay_demonstrations(self) -> None:
        dataset, pictures = self.dataset, 0
        if not self.renders or dataset.episode_seeds is None:
            return
        for episode in episodes_that_matter(self.results):
            frames, seed = films.episode_frames(dataset, episode), int(dataset.episode_seeds[episode])
            self._film("episode", str(episode), seed, dataset.observations(frames), dataset.actions[frames])
            pictures += len(frames) // films.frames_a_picture(len(frames), dataset.fps) + 1
            if pictures >= REPLAYED_PICTURES:
                return

    def train(self, learner: Learner) -> list[Policies]:
        """A policy on all the data, and one on the curated set if that was adopted, from the same seeds."""
        snippets, curation = self.results.snippets, self.results.findings.get("curation")
        masks = {"all": np.ones(len(snippets), bool)}
        if curation and curation.facts["adopted"]:
            masks["curated"] = curation.arrays["keep"]
        seeds = seed_for("init", "showcase"), seed_for("batches", "showcase")
        policies = [learner.fit([Lesson(snippets.frames(mask), *seeds)]) for mask in masks.values()]
        self.facts["policies"] = list(masks)
        return policies

    def predict(self, policies: list[Policies]) -> None:
        chosen, left = [], PREDICTED_FRAMES // (10 if self.dataset.images else 1)
        for episode in episodes_that_matter(self.results):
            chosen.append(traces.traced_frames(self.dataset, episode)[0])
            if (left := left - len(chosen[-1])) <= 0:
                break
        frames = np.sort(np.concatenate(chosen))
        outputs = np.array([policy.predictions(self.dataset, frames)[0] for policy in policies])
        actions = outputs.argmax(axis=2) if traces.choices(self.dataset) else outputs.astype(np.float32)
        self.arrays |= {"predicted_frames": frames, "predicted": actions}

    def play(self, policies: list[Policies], simulator: Simulator, random_actions: float) -> None:
        count = int(np.clip(PLAYING_SECONDS / simulator.episode_seconds, FEWEST_STARTS, MOST_STARTS))
        seeds = np.array([seed_for("showcase", start) for start in range(count)])
        scores = evaluate(policies[-1], simulator, seeds[None], random_actions).returns[0]
        if np.isnan(scores).any():
            raise ValueError("the policy or the environment gave NaN")
        self.arrays |= {"start_seeds": seeds, "start_scores": scores}
        if (states := rollouts.first_states(simulator, seeds)) is not None:
            self.arrays["start_states"] = states

        shown = {"worst": (policies[-1], int(scores.argmin()))}
        if len(policies) > 1:
            before = evaluate(policies[0], simulator, seeds[None, :COMPARED_STARTS], random_actions).returns[0]
            start = rollouts.typical_start(before, scores[:COMPARED_STARTS])
            shown |= {"before": (policies[0], start), "after": (policies[1], start)}
            if np.isfinite(before).all():
                compared = {"before": float(before[start]), "after": float(scores[start])}
                self.facts["compared"] = compared | {"starts": len(before)}
        for name, (policy, start) in shown.items() if self.renders or self.dataset.images else ():
            seed = int(seeds[start])
            self._film("rollout", name, seed, *rollouts.watch(policy, simulator, seed, random_actions))

    def _film(self, kind: str, name: str, seed: int, observations: np.ndarray, actions: np.ndarray) -> None:
        every, (images, _) = films.frames_a_picture(len(actions), self.dataset.fps), split(observations)
        if images is None:
            assert self.task is not None
            pictures = films.replayed(self.task, self.dataset.target.encoder, seed, observations, actions, every)
        else:
            # Of a stack of frames, the newest.
            channels = [-3, -2, -1] if images.shape[1] % 3 == 0 else [-1, -1, -1]
            pictures = iter(images[::every, channels].transpose(0, 2, 3, 1))
        try:
            video, *facts = films.encode(pictures, every, self.dataset.fps)
        except films.ReplayDivergedError:
            self.facts["diverged"] = self.facts.get("diverged", 0) + 1
            return
        self.arrays[f"{kind} {name}"], self.facts["films"][kind][name] = np.frombuffer(video, np.uint8), facts
