"""Small datasets and retrainers, for the tests of learners and scorers."""

import numpy as np

from r2rise.attribution.records import Trial
from r2rise.attribution.retrain import Retrainer
from r2rise.config.learners import LearnerSettings
from r2rise.data.dataset import Dataset, unpack
from r2rise.data.snippets import Snippets
from r2rise.data.store import Episode
from r2rise.environments import make_simulator, make_target
from r2rise.learners import Lesson, Problem, recipe
from r2rise.scoring.simulated import SimulatorScorer


def dataset_of(folder, episodes, task=None, **facts):
    """From Episodes, or from pairs of observations and actions."""
    unpack([Episode(*episode) for episode in episodes], folder, task and make_target(task), **facts)
    return Dataset(folder)


def build(dataset, learner="bc", simulator=None, device="cpu", **settings):
    if isinstance(learner, str) and ":" not in learner:
        given = {learner: settings}
    else:
        given = {"learner_kwargs": {learner: settings}} if settings else {}
    config = LearnerSettings(device=device, **given)
    return recipe(learner, config, images=dataset.images).build(Problem(dataset, simulator))


def fit(dataset, learner="bc", frames=None, **settings):
    return build(dataset, learner, **settings).fit(
        [Lesson(np.arange(len(dataset)) if frames is None else frames, 1, 2)]
    )


def retrainer_on(folder, task, episodes, learner="bc", **settings):
    dataset, simulator = dataset_of(folder, episodes, task), make_simulator(task)
    snippets = Snippets.cut(dataset.episode_ends, 5)
    return Retrainer(build(dataset, learner, simulator, **settings), dataset, snippets, SimulatorScorer(simulator))


def halves(retrainer, count, episodes=10):
    masks = (np.random.default_rng(i).random(len(retrainer.snippets)) < 0.5 for i in range(count))
    return [Trial(mask, (i,), tuple(range(episodes))) for i, mask in enumerate(masks)]
