import numpy as np
import pytest
import torch
from helpers import REACH, play, towards_zero
from retraining import dataset_of, fit, halves, retrainer_on

from r2rise.environments import Task
from r2rise.errors import InputError
from r2rise.learners import hardware

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
CONTINUOUS, IMAGE = {"continuous": True}, {"kind": "image"}
CHUNKS = {"history": 2, "chunk": 4, "execute": 1}


@pytest.fixture
def broken_gpu(monkeypatch):
    """One that is listed, and fails when it is used."""

    def step(on):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nCompile with...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(hardware, "training_step", step)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    hardware._cuda_fault.cache_clear()
    yield
    hardware._cuda_fault.cache_clear()
    hardware.prefer("auto")


def test_auto_falls_back_to_the_cpu_and_says_why_once(tmp_path, broken_gpu, caplog):
    dataset = dataset_of(tmp_path, play(Task(REACH), towards_zero, 3))
    on_cpu, *automatic = (fit(dataset, device=name, steps=5).predictions(dataset) for name in ("cpu", "auto", "auto"))
    np.testing.assert_array_equal(automatic, [on_cpu, on_cpu])
    (message,) = caplog.messages
    assert "Training on the CPU" in message
    assert "no kernel image" in message


def test_a_gpu_that_was_asked_for_must_work(tmp_path, broken_gpu):
    with pytest.raises(InputError, match=r"device: cuda cannot be used here.*no kernel image"):
        fit(dataset_of(tmp_path, play(Task(REACH), towards_zero, 3)), device="cuda")


def test_the_trial_step_tells_sound_arithmetic_from_wrong(monkeypatch):
    hardware.training_step(torch.device("cpu"))
    monkeypatch.setattr(hardware.Adam, "step", lambda self, gradients: None)
    with pytest.raises(RuntimeError, match="wrong numbers"):
        hardware.training_step(torch.device("cpu"))


def test_bfloat16_training_gives_float32s_policy_within_noise(tmp_path, monkeypatch):
    task, predictions = Task(REACH, CONTINUOUS), []
    dataset = dataset_of(tmp_path, play(task, towards_zero, 20), task)
    for dtype in (torch.float32, torch.bfloat16):
        monkeypatch.setattr(hardware, "fast_dtype", lambda on, dtype=dtype: dtype)
        predictions.append(fit(dataset, steps=200).predictions(dataset))
    assert 0 < np.abs(predictions[0] - predictions[1]).mean() < 0.02


@needs_gpu
@pytest.mark.gpu
@pytest.mark.parametrize(
    ("learner", "kwargs", "settings"),
    [
        ("bc", {}, {"steps": 300}),
        ("bc", CONTINUOUS, {"steps": 300, "loss": "l1"} | CHUNKS),
        ("bc", CONTINUOUS, {"steps": 1000, "loss": "flow"} | CHUNKS),
        ("bc", IMAGE, {"steps": 100, "early_stop": 0.1}),
        ("bc", IMAGE | CONTINUOUS, {"steps": 300, "network": "compact"} | CHUNKS),
        ("imitation_bc", {}, {"steps": 200}),
        ("imitation_bc", IMAGE, {"steps": 60}),
        ("gail", IMAGE, {"steps": 10_240, "n_steps": 32, "batch_size": 128}),
    ],
)
def test_the_gpu_gives_the_cpus_results_within_noise(tmp_path, learner, kwargs, settings):
    task, results, allocations = Task(REACH, kwargs), [], []
    for device in ("cpu", "cuda"):
        machine = retrainer_on(
            tmp_path / device, task, play(task, towards_zero, 30), learner, device=device, **settings
        )
        results.append([machine.retrain([trial]) for trial in halves(machine, 3)])
        allocations.append(torch.cuda.memory_stats().get("allocation.all.allocated", 0))
    assert allocations[1] > allocations[0] + 100  # the second run really used the GPU
    for measure, slack in ((lambda done: done.scores[0], 0.3), (lambda done: done.agreement.mean(), 0.1)):
        cpu, gpu = (np.array([measure(done) for done in each]) for each in results)
        assert abs(gpu.mean() - cpu.mean()) < slack + 3 * cpu.std(ddof=1)
