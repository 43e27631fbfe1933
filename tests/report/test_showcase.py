import io

import av
import gymnasium as gym
import numpy as np
import pytest
from playwright.sync_api import expect
from report.studies import page_of, study_of
from retraining import build, dataset_of

from r2rise.data.store import Episode
from r2rise.environments import Task
from r2rise.report.films import films_in
from r2rise.report.rollouts import typical_start
from r2rise.report.showcase import make_showcase


class Slide(gym.Env):
    """Slide to 0, which is out of reach from far to the right. Its picture has a bright column where it is."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space, action_space = gym.spaces.Box(-9, 9, (2,)), gym.spaces.Discrete(2)

    def __init__(self, render_mode=None, drift=0.0, screen=True):
        self.render_mode, self.drift, self.screen = render_mode, drift, screen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([self.np_random.uniform(-0.8, 1.6), self.np_random.normal()], np.float32)
        return self.state.copy(), {}

    def step(self, action):
        self.state[0] += 0.05 * (2 * action - 1) + self.drift
        return self.state.copy(), -abs(float(self.state[0])), False, False, {}

    def render(self):
        if not self.screen:
            raise RuntimeError("no display")
        picture = np.zeros((16, 120, 3), np.uint8)
        picture[:, int(60 + 20 * self.state[0])] = 255
        return picture


def task_with(**kwargs):
    return Task("slide", kwargs, max_episode_steps=20, factory=Slide)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Two episodes in three go the wrong way."""
    episodes, env = [], Slide()
    for seed in range(24):
        states, actions = [env.reset(seed=seed)[0]], []
        for _ in range(20):
            actions.append(int((states[-1][0] < 0) == (seed % 3 == 0)))
            states.append(env.step(actions[-1])[0])
        episodes.append(Episode(np.array(states[:-1]), np.array(actions), seed=seed))
    dataset = dataset_of(tmp_path_factory.mktemp("slide"), episodes, task_with(), fps=24, state_names=["place", "luck"])
    return study_of(dataset, np.arange(96) // 4 % 3 > 0)[0]


@pytest.fixture(scope="module")
def showcase(results):
    return make_showcase(results, build(results.dataset, "toy:Linear"), task_with())


def places_in(film):
    with av.open(io.BytesIO(film.video)) as video:
        return (np.array([frame.to_ndarray(format="gray").mean(axis=0).argmax() for frame in video.decode()]) - 60) / 20


def test_a_replay_shows_the_recorded_episode(results, showcase):
    film = films_in(showcase, "episode")["7"]
    assert film.every == 2
    assert places_in(film) == pytest.approx(results.dataset.state[140:160:2, 0], abs=0.06)


def test_the_policies_before_and_after_curation_are_shown_from_one_start(results, showcase):
    before, after = showcase.arrays["predicted"] == (results.dataset.state[:, 0] < 0)
    assert before.mean() < 0.3 < 0.85 < after.mean()
    before, after = (places_in(films_in(showcase, "rollout")[name]) for name in ("before", "after"))
    assert before[0] == after[0]
    assert abs(after[-1]) < abs(after[0]) < abs(before[-1])
    assert showcase.facts["compared"]["before"] == pytest.approx(-2 * np.abs(before).sum(), abs=1.5)
    assert typical_start(np.zeros(5), np.array([9.0, -3, 1, 2, 0])) == 2


def test_the_page_says_from_which_starts_the_curated_policy_fails(results, showcase, visit, tmp_path):
    results.findings["showcase"] = showcase
    page = visit(page_of(tmp_path, [results]))
    (claim,) = page.locator(".starts .pattern b").all_inner_texts()
    assert claim.startswith("At the start, “place” is above")
    seed = int(page.locator(".starts td").first.inner_text())
    assert Slide().reset(seed=seed)[0][0] > 1.5

    play = page.locator("[data-part=rolloutPlay]")
    page.wait_for_function("[...document.querySelectorAll('[data-rollout]')].filter((v) => v.ended).length === 3")
    page.locator("[data-part=rolloutScrubber]").fill("0")
    play.click()
    page.wait_for_function("[...document.querySelectorAll('[data-rollout]')].every((v) => v.played.length)")
    expect(play).to_have_attribute("aria-label", "Play", timeout=30_000)


def test_a_replay_that_goes_differently_is_not_shown(results):
    showcase = make_showcase(results, None, task_with(drift=0.02))
    assert (films_in(showcase, "episode"), showcase.facts["diverged"]) == ({}, 24)


def test_a_renderer_that_fails_costs_only_the_pictures(results, tmp_path):
    showcase = make_showcase(results, build(results.dataset, "toy:Linear"), task_with(screen=False))
    assert "start_scores" in showcase.arrays
    results.findings["showcase"] = showcase
    assert "RuntimeError: no display" in page_of(tmp_path, [results]).read_text()
