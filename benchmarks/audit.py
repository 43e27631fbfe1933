"""The audit beside simple scores, on faults planted in generated robots and in any datasets that are named.

    python -m benchmarks.audit [DATASET ...]

The first four simple scores are of the kinds that score_lerobot_episodes uses, written anew here.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import average_precision_score

from benchmarks.harness import say
from r2rise.data.build import build_dataset
from r2rise.faults.run import audit
from tests.planted import GENERATED, Take, with_faults

# The checks were developed on seeds below 100.
SEEDS = (100, 101, 102)


def acceleration(state: np.ndarray, actions: np.ndarray, second: int) -> float:
    return float(np.square(np.diff(np.hstack([state, actions]), 2, axis=0)).mean())


def spikes(state: np.ndarray, actions: np.ndarray, second: int) -> float:
    each = np.linalg.norm(np.diff(state, 2, axis=0), axis=1)
    return float(each.max() / (each.mean() + 1e-9))


def detour(state: np.ndarray, actions: np.ndarray, second: int) -> float:
    return float(np.linalg.norm(np.diff(state, axis=0), axis=1).sum() / (np.linalg.norm(state[-1] - state[0]) + 1e-9))


def restless_end(state: np.ndarray, actions: np.ndarray, second: int) -> float:
    return float(state[-2 * second :].std(axis=0).mean())


def spectral_arc_length(state: np.ndarray, actions: np.ndarray, second: int) -> float:
    """Of the speed's spectrum, up to 10 Hz or its last value above a twentieth of the peak."""
    speed = np.linalg.norm(np.diff(state, axis=0), axis=1)
    padded = 16 * 2 ** int(np.ceil(np.log2(len(speed))))
    spectrum = np.abs(np.fft.rfft(speed, padded))[np.fft.rfftfreq(padded, 1 / second) <= 10]
    spectrum = spectrum[: np.flatnonzero(spectrum >= 0.05 * spectrum.max())[-1] + 1] / spectrum.max()
    return float(np.hypot(1 / len(spectrum), np.diff(spectrum)).sum())


def simple_scores(takes: list[Take], second: int) -> dict[str, np.ndarray]:
    """On standardised dimensions. Higher is worse."""
    takes = [(state, actions.reshape(len(actions), -1)) for state, actions in takes]
    spreads = [np.concatenate(part).std(axis=0) + 1e-9 for part in zip(*takes, strict=True)]
    scores = {
        score.__name__.replace("_", " "): np.array([score(s / spreads[0], a / spreads[1], second) for s, a in takes])
        for score in (acceleration, spikes, detour, restless_end, spectral_arc_length)
    }
    lengths = np.log([len(state) for state, _ in takes])
    scores["unusual length"] = np.abs(lengths - np.median(lengths))
    return scores | {"worst rank of these": np.max([rankdata(score) for score in scores.values()], axis=0)}


def audited(takes: list[Take]) -> tuple[np.ndarray, np.ndarray]:
    table = audit([{"obs": state, "actions": actions} for state, actions in takes]).episodes.sort_values("episode")
    return table.suspicion.to_numpy(), table.flagged.to_numpy() == 1


def robots(paths: list[str]) -> Iterator[tuple[str, Callable[[int], list[Take]], int]]:
    yield from ((name, make, second) for name, (make, second) in GENERATED.items())
    for path in paths:
        with tempfile.TemporaryDirectory() as folder:
            dataset = build_dataset(path, Path(folder))
            parts = [np.split(np.array(part), dataset.episode_ends[:-1]) for part in (dataset.state, dataset.actions)]
        takes = list(zip(*parts, strict=True))
        yield Path(path).stem, lambda seed, takes=takes: takes, round(dataset.fps or 10)


def main() -> None:
    for number, (name, make, second) in enumerate(robots(sys.argv[1:])):
        precisions, faulty, flagged = [], [], []
        for seed in SEEDS:
            clean = make(seed)
            takes, truth = with_faults(clean, second, round(len(clean) / 50), seed)
            suspicion, flags = audited(takes)
            scores = {"audit": suspicion} | simple_scores(takes, second)
            faulty.append(np.isin(np.arange(len(takes)), list(truth)))
            flagged.append(flags)
            precisions.append([average_precision_score(faulty[-1], score) for score in scores.values()])
        if number == 0:
            say("data", *scores, "planted flagged", "others flagged", "flagged with none planted")
        planted, flags = np.concatenate(faulty), np.concatenate(flagged)
        counts = [f"{part.sum()} of {len(part)}" for part in (flags[planted], flags[~planted], audited(clean)[1])]
        say(name, *(f"{value:.2f}" for value in np.mean(precisions, axis=0)), *counts)


if __name__ == "__main__":
    main()
