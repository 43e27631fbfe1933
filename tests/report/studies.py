"""Results of whole studies and audits, made in memory with no training, whose right answers are known."""

import numpy as np
from worlds import World

from r2rise.attribution.budget import Costs
from r2rise.attribution.design import designs
from r2rise.attribution.results import Results
from r2rise.config import Config
from r2rise.data.dataset import Dataset, unpack
from r2rise.data.snippets import Snippets
from r2rise.data.store import Episode
from r2rise.report.write import write_report

SNIPPET = 5


def dataset_in(folder, episodes=24, frames=40, *, width=3, discrete=False, images=False, names=None, operators=None):
    """The state is (height, a ramp of thousands, noise). A picture's grey level is four times its frame."""
    rng = np.random.default_rng(0)

    def episode(i):
        state = np.c_[
            np.repeat(rng.normal(size=frames // SNIPPET), SNIPPET),
            1000.0 * np.arange(frames),
            rng.random((frames, width - 2)),
        ]
        pictures = np.broadcast_to(4 * np.arange(frames, dtype=np.uint8)[:, None, None, None], (frames, 1, 32, 32))
        actions = rng.integers(3, size=frames) if discrete else rng.normal(size=(frames, width - 1)).astype(np.float32)
        labels = {"operator": operators[i % len(operators)]} if operators else None
        observations = pictures.copy() if images else state.astype(np.float32)
        return Episode(observations, actions, np.full(frames, float(i)), labels=labels)

    action_names = ["left", "stay", "right"] if discrete else ["push", "turn"]
    facts = {"fps": 10, "state_names": names or ["height", "odometer", "noise"], "action_names": action_names}
    unpack(map(episode, range(episodes)), folder, **facts)
    return Dataset(folder, groups="operator" if operators else None)


def high_snippets(dataset):
    """The snippets that do harm, unless a test says otherwise."""
    return dataset.observations(np.arange(0, len(dataset), SNIPPET)).reshape(len(dataset) // SNIPPET, -1)[:, 0] > 0.6


def planned(learners=("bc",), scorer="simulator", env="World-v0", **settings):
    config = Config(**{"masks": 200, "episodes": 3, "learners": list(learners)} | settings)
    costs = dict.fromkeys([*learners, config.stand_in], Costs(0.1, 0.1, scorer))
    return designs(env, dict.fromkeys(learners, config), costs)


def study_of(dataset, harmful=None, **settings):
    """Each learner's Results, in a world where keeping a harmful snippet lowers the score."""
    snippets = Snippets.cut(dataset.episode_ends, SNIPPET)
    harmful = high_snippets(dataset) if harmful is None else harmful
    worth = np.where(harmful, -3.0, 1.0) * harmful.any()
    world = World(len(snippets), lambda mask: 100 + worth @ mask, agreement=lambda masks, scores: masks.astype(float))
    world.dataset, world.snippets, world.done = dataset, snippets, {}
    return [
        Results(design.env, learner, dataset, snippets, {k: world.finding(v) for k, v in design.reductions.items()})
        for learner, design in planned(**settings).items()
    ]


def page_of(folder, results, name="study", config="name: study\n", source="demos.npz", reasons=()):
    envs = [each.env for each in results]
    write_report(
        folder / "report.html", name, results, config, dict.fromkeys(envs, source), dict.fromkeys(envs, reasons)
    )
    return folder / "report.html"
