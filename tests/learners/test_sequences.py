"""bc with history, chunks, relative actions, other losses, and images with a state."""

import numpy as np
import pytest
from retraining import build, dataset_of, fit

from r2rise.config.learners import BC, LearnerSettings
from r2rise.data.batches import joined
from r2rise.errors import InputError
from r2rise.learners import Lesson, Policies, mlp, recipe, training
from r2rise.learners.actions import Horizon
from r2rise.learners.cloning import TrainingSet


def drifting(count=60, frames=12):
    """A point that moves at a steady speed, which one frame does not show. The action is its next place."""
    rng = np.random.default_rng(0)
    paths = rng.uniform(90, 110, (count, 1)) + rng.uniform(-1, 1, (count, 1)) * np.arange(frames + 1)
    return [(path[:-1, None].astype(np.float32), path[1:, None].astype(np.float32)) for path in paths]


def speed(windows):
    return windows[:, -1] - windows[:, -2]


def undefined(windows):
    return windows[:, -1] * np.nan


def one_number(windows):
    return windows[:, -1, 0]


def test_history_and_relative_chunks_predict_a_motion_that_one_frame_cannot(tmp_path):
    dataset = dataset_of(tmp_path, drifting(), state_names=["x"])
    frames = np.flatnonzero(np.isin(np.arange(len(dataset)) % 12, range(1, 9)))
    truth = dataset.actions[frames[:, None] + np.arange(4)]
    settings = {"chunk": 4, "relative_to": ["x"], "loss": "l1", "steps": 300, "warmup": 20}
    blind = fit(dataset, **settings)
    seeing = fit(dataset, history=2, features=f"{__name__}:speed", **settings)
    assert np.abs(blind.recorded_chunks(dataset, frames)[0] - truth).mean() > 0.5
    assert np.abs(seeing.recorded_chunks(dataset, frames)[0] - truth).mean() < 0.05
    assert seeing.agreement(dataset)[0, frames].mean() > -0.01
    # Relative actions carry over to places that were never seen.
    far = seeing.chunks(np.array([[[[5000.0], [5000.5]]]], np.float32), np.zeros((1, 1), int))
    np.testing.assert_allclose(far.ravel(), [5001, 5001.5, 5002, 5002.5], atol=0.1)


def test_training_rows_stop_at_gaps_and_hold_no_removed_action(tmp_path):
    numbered = np.arange(12, dtype=np.float32)[:, None] + 0.5
    dataset = dataset_of(tmp_path, [(numbered[:8], 100 + numbered[:8]), (numbered[8:], 100 + numbered[8:])])
    examples = TrainingSet(build(dataset, history=2, chunk=3).cloning, np.array([0, 1, 2, 6, 7, 8, 9]))
    inputs, targets, valid = np.split(examples.rows(examples.frames), [2, 5], axis=1)
    mean, std, centre, radius = examples.scales
    assert (inputs * std + mean).astype(int).tolist() == [[0, 0], [0, 1], [1, 2], [6, 6], [6, 7], [8, 8], [8, 9]]
    steps = (targets * radius + centre - 100).astype(int)
    assert steps.tolist() == [[0, 1, 2], [1, 2, 2], [2, 2, 2], [6, 7, 7], [7, 7, 7], [8, 9, 9], [9, 9, 9]]
    assert valid.sum(axis=1).tolist() == [3, 2, 1, 2, 1, 2, 1]


def test_a_training_set_too_large_to_prepare_gives_the_same_policy(tmp_path, monkeypatch):
    dataset, settings = dataset_of(tmp_path, drifting()), {"history": 2, "chunk": 3, "steps": 20}
    prepared = fit(dataset, **settings).predictions(dataset)
    monkeypatch.setattr(mlp, "TABLE_NUMBERS", 0)
    np.testing.assert_array_equal(fit(dataset, **settings).predictions(dataset), prepared)


def test_a_policy_looks_again_after_executing_part_of_its_chunk():
    class Echo(Policies):
        """Step k of a chunk is (the oldest observation, the newest, k)."""

        horizon = Horizon(history=3, chunk=4, execute=2)

        def chunks(self, windows, keys):
            return np.array([[[[window[0, 0], window[-1, 0], k] for k in range(4)] for window in windows[0]]])

    act, observations, taken = Echo().start(np.zeros((1, 2), int)), np.zeros((1, 2, 1)), []
    for step in range(6):
        observations[:] = [[[10 + step], [50]]]
        taken.append(act(observations, np.array([[True, step < 2]]))[0, 0].tolist())
    assert taken == [[10, 10, 0], [10, 10, 1], [10, 12, 0], [10, 12, 1], [12, 14, 0], [12, 14, 1]]


def test_l1_learns_the_median_and_squared_error_the_mean(tmp_path):
    dataset = dataset_of(tmp_path, [(np.zeros((40, 1), np.float32), np.tile([[0.5], [0.5], [0.5], [4.5]], (10, 1)))])
    learned = [fit(dataset, loss=loss, steps=500).predictions(dataset)[0, 0, 0] for loss in ("l1", "squared")]
    assert learned == pytest.approx([0.5, 1.5], abs=0.1)


def test_a_flow_keeps_two_modes_that_squared_error_averages(tmp_path):
    rng = np.random.default_rng(0)
    places = rng.uniform(-1, 1, (1000, 1)).astype(np.float32)
    sides = rng.choice([-2.0, 2.0], (1000, 1))
    dataset = dataset_of(tmp_path / "both", [(places, places + sides)])
    between = dataset_of(tmp_path / "between", [(places, places + sides * (np.arange(1000)[:, None] % 4 > 0))])
    flow, squared = (fit(dataset, loss=loss, steps=1500, batch_size=128) for loss in ("flow", "squared"))
    offsets = flow.predictions(dataset)[0] - places
    assert (np.abs(np.abs(offsets) - 2) < 0.5).mean() > 0.85
    assert 0.35 < (offsets > 0).mean() < 0.65
    assert np.abs(squared.predictions(dataset)[0] - places).max() < 1
    # Every fourth action of `between` lies in neither mode. Only the flow minds.
    flow_agreement, squared_agreement = (policy.agreement(between).reshape(-1, 4).mean(0) for policy in (flow, squared))
    assert flow_agreement[0] < 2 * flow_agreement[1:].min() < 0
    assert squared_agreement[0] > squared_agreement[1:].mean()


@pytest.mark.parametrize("settings", [{"loss": "l1"}, {"loss": "flow", "steps": 700}])
def test_images_and_state_are_both_used(tmp_path, settings):
    """The action is the state, plus the way that a bar moves, which takes two images to see."""
    rng, episodes = np.random.default_rng(0), []
    for way in [-1, 1] * 20:
        columns = rng.integers(14, 22) + 2 * way * np.arange(6)
        bars = np.abs(np.arange(40) - columns[:, None]) < 3
        images = np.broadcast_to(255 * bars[:, None, None], (6, 1, 40, 40)).astype(np.uint8)
        state = rng.uniform(-1, 1, (6, 2)).astype(np.float32)
        state[:, 1] = state[0, 1]
        episodes.append((joined(images, state), state + np.array([way, 0])))
    dataset = dataset_of(tmp_path, episodes)
    common = {"network": "compact", "history": 2, "chunk": 2, "relative_to": [0, None], "steps": 250, "lr": 3e-3}
    policy, frames = fit(dataset, **common | settings), np.flatnonzero(np.arange(240) % 6)
    assert (np.abs(policy.predictions(dataset, frames)[0] - dataset.actions[frames]).mean(axis=0) < 0.2).all()
    act = policy.start(np.array([[0]]))
    played = [act(observation[None], np.array([[True]]))[0, 0] for observation in episodes[0][0][:, None]]
    np.testing.assert_allclose(played, policy.predictions(dataset, np.arange(6))[0], atol=0.05)


def test_learning_rates_warm_up_and_then_decay():
    assert training.learning_rates(1.0, "linear", 10, warmup=4)[:5] == pytest.approx([0.25, 0.5, 0.75, 0.7, 0.6])
    assert training.learning_rates(1.0, "constant", 3) == [1, 1, 1]


@pytest.mark.parametrize("lengths", [[50] * 20, [1000], [900, 100], [3, 500, 497]])
def test_early_stopping_never_holds_out_a_neighbour_of_a_training_frame(lengths):
    ends, kept = np.cumsum(lengths), np.flatnonzero(np.arange(1000) % 20 < 10)
    for seed in range(10):
        trained, held = training.hold_out(kept, ends, 0.1, np.random.default_rng(seed))
        same_episode = np.searchsorted(ends, held, "right")[:, None] == np.searchsorted(ends, trained, "right")
        assert not (same_episode & (np.abs(held[:, None] - trained) <= training.MARGIN)).any()
        assert 50 <= len(held) <= 100
        assert len(trained) >= 400
        assert np.isin(np.r_[trained, held], kept).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"relative_to": [0, 0]}, r"for each of the actions \(1,\)"),
        ({"relative_to": [3]}, "the state has no entry 3. Use 0 to 0"),
        ({"relative_to": ["elbow"]}, "the state has no entry 'elbow'"),
        ({"features": f"{__name__}:one_number"}, "Return a row of features for each window"),
        ({"features": f"{__name__}:undefined"}, "gave NaN or infinity for"),
        ({"early_stop": 0.1}, "only bc on images stops early"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        build(dataset_of(tmp_path, drifting(2)), **settings).fit([Lesson(np.arange(9), 0, 0)])


def test_continuous_settings_are_refused_for_discrete_actions(tmp_path):
    with pytest.raises(InputError, match=r"bc\.loss: it is for continuous actions"):
        build(dataset_of(tmp_path, [(np.zeros((4, 1), np.float32), np.array([0, 1, 0, 1]))]), loss="flow")
    with pytest.raises(ValueError, match="set chunk to 4 or more"):
        BC(execute=4)


def test_a_recipe_names_the_users_code_and_only_the_settings_that_matter():
    config = LearnerSettings(bc={"features": "mine:features", "network": "compact"})
    vectors, images = (recipe("bc", config, images=images) for images in (False, True))
    assert vectors.user_code == ("mine:features",)
    assert ("network" in vectors.settings, images.settings["network"]) == (False, "compact")
    assert (vectors.stack, images.stack) == (25, 1)
