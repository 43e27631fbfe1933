import sys

import numpy as np
import pytest
import toy
from helpers import REACH, play, towards_zero
from retraining import halves, retrainer_on

from r2rise.attribution.records import SKIPPED, Trial
from r2rise.environments import Task
from r2rise.errors import InputError


def machine_for(folder, learner, poisoned=(), **settings):
    """Snippet 4 * i is poisoned, for each episode i in `poisoned`."""
    episodes = play(Task(REACH), towards_zero, 10)
    for episode in poisoned:
        episodes[episode].observations[1, 1] = 8
    return retrainer_on(folder, Task(REACH), episodes, learner, **settings)


def tamper(machine, change):
    """Pass each of the simulator's steps through `change`."""
    step = machine.scorer.simulator.step
    machine.scorer.simulator.step = lambda slots, actions: change(step(slots, actions))


def test_skipped_trials_keep_their_place_and_the_others_still_train_stacked(tmp_path):
    machine, stacks = machine_for(tmp_path, "bc", steps=100), []
    fit = machine.learner.fit
    machine.learner.fit = lambda lessons: stacks.append(len(lessons)) or fit(lessons)
    first, second = halves(machine, 2)
    done = machine.retrain([first, first._replace(mask=np.zeros(40, bool)), second])
    assert (stacks, done.failure.tolist()) == ([2], ["", SKIPPED, ""])
    assert done.lengths.sum(axis=1).tolist() == [200, 0, 200]
    assert np.isnan(done.scores[1])
    np.testing.assert_array_equal(done.returns[[0, 2]], machine.retrain([first, second]).returns)


def test_policies_can_be_trained_and_never_played(tmp_path):
    machine = machine_for(tmp_path, "toy:Linear")
    tamper(machine, lambda step: pytest.fail("an episode was played"))
    done = machine.retrain(halves(machine, 1, episodes=0))
    assert (done.returns.shape, done.failure[0]) == ((1, 0), "")
    assert (done.agreement > 0).all()


def test_divergence_is_a_failure_of_the_mask(tmp_path):
    machine = machine_for(tmp_path, "bc", steps=20, lr=1e30)
    done = machine.retrain(halves(machine, 2))
    assert np.isnan(done.scores).all()
    assert "NaN" in done.failure[0]


@pytest.mark.parametrize("poisoned", [[2], [2, 5, 7]])
def test_a_crash_that_follows_the_mask_is_recorded(tmp_path, poisoned):
    machine = machine_for(tmp_path, "toy:Fragile", poisoned)
    trials = [Trial(np.ones(40, bool), ("all",), tuple(range(10))), *halves(machine, 12)]
    failures = [machine.retrain([trial]).failure[0] for trial in trials]
    cause = "training raised ArithmeticError: cannot digest an 8"
    assert failures == [cause if trial.mask[4 * np.array(poisoned)].any() else "" for trial in trials]


@pytest.mark.parametrize("crashes", [1, 2, 3, 4])
def test_a_passing_crash_of_the_environment_leaves_no_trace(tmp_path, crashes):
    machine, left = machine_for(tmp_path, "toy:Linear"), [crashes]
    expected = machine.retrain(halves(machine, 1))

    def flaky(step):
        left[0] -= 1
        if left[0] >= 0:
            raise RuntimeError("the licence server is away")
        return step

    tamper(machine, flaky)
    np.testing.assert_array_equal(machine.retrain(halves(machine, 1)).returns, expected.returns)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda step: 1 / 0, "evaluation raised ZeroDivisionError"),
        (lambda step: step._replace(rewards=step.rewards * np.nan), "the environment's reward, or the metric, was NaN"),
        (lambda step: step._replace(observations=step.observations * np.nan), "environment's observation was NaN"),
    ],
)
def test_a_lasting_fault_of_the_environment_fails_the_job_with_its_cause(tmp_path, change, cause):
    machine = machine_for(tmp_path, "toy:Linear")
    machine.retrain(halves(machine, 1))
    tamper(machine, change)
    with pytest.raises(InputError, match=cause):
        machine.retrain(halves(machine, 2)[1:])


def test_a_learner_that_exits_or_refuses_every_mask_fails_the_job(tmp_path):
    machine = machine_for(tmp_path, type("Quitter", (toy.Linear,), {"fit": lambda *given: sys.exit("no licence")}))
    with pytest.raises(InputError, match=r"training called sys\.exit\('no licence'\)"):
        machine.retrain(halves(machine, 1))


def test_a_cuda_error_is_never_blamed_on_a_mask(tmp_path):
    class Unlucky(toy.Linear):
        def fit(self, observations, actions):
            if (observations[:, 1] == 8).any():
                raise RuntimeError("CUDA error: unspecified launch failure")
            super().fit(observations, actions)

    with pytest.raises(RuntimeError, match="CUDA error"):
        machine_for(tmp_path, Unlucky, [2]).retrain([Trial(np.ones(40, bool), (0,), (0,))])
