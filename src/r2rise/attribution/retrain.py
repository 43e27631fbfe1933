"""The one expensive operation: masks in, a record for each mask out."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Iterator, Sequence

import numpy as np

from r2rise.attribution.records import SKIPPED, Records, Trial
from r2rise.data.dataset import Dataset
from r2rise.data.snippets import Snippets
from r2rise.errors import DamagedCacheError, InputError
from r2rise.learners import Learner, Lesson
from r2rise.scoring import Scorer
from r2rise.seeds import seed_for, stream

# These say nothing about a mask, so they fail the job at once.
NOT_THE_MASKS_FAULT = (InputError, DamagedCacheError, ImportError, MemoryError, OSError)
HARDWARE_FAULTS = ("out of memory", "can't allocate memory", "cuda", "cublas", "cudnn", "nvidia")
DIVERGED = "the policy gave NaN or infinity; try a lower lr"


class _Crash(Exception):
    """Training or scoring raised. Whether the mask is to blame is not yet known."""


@dataclasses.dataclass
class Retrainer:
    learner: Learner
    dataset: Dataset
    snippets: Snippets
    scorer: Scorer
    # The latest mask that gave a result.
    _sound_mask: np.ndarray | None = dataclasses.field(default=None, init=False)

    def retrain(self, trials: Sequence[Trial]) -> Records:
        """Train and score trials together. A failure that follows its mask is recorded, and any other is raised."""
        wanted = [i for i, trial in enumerate(trials) if trial.mask.any()]
        skipped = [i for i, trial in enumerate(trials) if not trial.mask.any()]
        done = [self._together([trials[i] for i in wanted])] if wanted else []
        return Records.join([*done, *(self._failed(trials[i], SKIPPED) for i in skipped)])[np.argsort(wanted + skipped)]

    def _together(self, trials: Sequence[Trial]) -> Records:
        with contextlib.suppress(_Crash):
            return self._attempt(trials)
        return Records.join(self._after_a_crash(trial) for trial in trials)

    def _after_a_crash(self, trial: Trial) -> Records:
        """A mask is to blame only if it fails both before and after another mask works with the same seeds."""
        try:
            return self._attempt([trial])
        except _Crash as crash:
            if not any(self._works(trial._replace(mask=mask)) for mask in self._other_masks(trial.mask)):
                raise InputError(
                    f"{crash}. This happens with other frames too, so it is not kept as a result: "
                    "mend the cause, if it lasts, and run again."
                ) from crash.__cause__
        try:
            return self._attempt([trial])
        except _Crash as crash:
            logging.error("a retrain failed", exc_info=crash.__cause__)
            return self._failed(trial, str(crash))

    def _other_masks(self, mask: np.ndarray) -> list[np.ndarray]:
        """Masks without whatever this one holds, then with whatever it lacks, then ones that hold little."""
        places = stream("other masks").permutation(len(mask))
        small = [places % 8 == 0, places % 8 == 1, places % 64 == 2]
        others = [self._sound_mask, ~mask, np.ones_like(mask), *small]
        return [other for other in others if other is not None and other.any() and (other != mask).any()]

    def _works(self, trial: Trial) -> bool:
        with contextlib.suppress(_Crash):
            return bool(self._attempt([trial]).succeeded[0])
        return False

    def _attempt(self, trials: Sequence[Trial]) -> Records:
        started = time.perf_counter()
        lessons = [
            Lesson(self.snippets.frames(t.mask), seed_for("init", *t.name), seed_for("batches", *t.name))
            for t in trials
        ]
        with _crashes_in("training"):
            policies = self.learner.fit(lessons)
            trained = time.perf_counter()
            per_frame = policies.agreement(self.dataset)
        with _crashes_in("evaluation"):
            outcome = self.scorer.score(policies, np.array([trial.episodes for trial in trials], int))
        agreement = self.snippets.total(per_frame) if per_frame.shape[1] else per_frame
        finite = np.isfinite(outcome.returns).all(axis=1) & np.isfinite(agreement).all(axis=1)
        if finite.any():
            self._sound_mask = trials[finite.argmax()].mask
        seconds = np.array([trained - started, time.perf_counter() - trained]) / len(trials)
        return Records(
            masks=np.array([trial.mask for trial in trials]),
            agreement=agreement,
            returns=np.where(finite[:, None], outcome.returns, np.nan),
            timed_out=outcome.timed_out,
            failure=np.where(finite, "", DIVERGED),
            seconds=np.tile(seconds, (len(trials), 1)),
            curves=np.zeros((len(trials), 0, 2)) if policies.curves is None else policies.curves,
            lengths=outcome.lengths,
        )

    def _failed(self, trial: Trial, failure: str) -> Records:
        columns = self.scorer.columns(len(trial.episodes))
        snippets = len(self.snippets) if getattr(self.learner, "has_agreement", True) else 0
        return Records(
            masks=trial.mask[None],
            agreement=np.full((1, snippets), np.nan, np.float32),
            returns=np.full((1, columns), np.nan),
            timed_out=np.zeros((1, columns), bool),
            failure=np.array([failure]),
            seconds=np.zeros((1, 2)),
            curves=np.zeros((1, 0, 2)),
            lengths=np.zeros((1, columns), int),
        )


@contextlib.contextmanager
def _crashes_in(stage: str) -> Iterator[None]:
    try:
        yield
    except SystemExit as error:
        raise _Crash(f"{stage} called sys.exit({error.code!r})"[:300]) from error
    except Exception as error:
        if isinstance(error, NOT_THE_MASKS_FAULT) or any(sign in str(error).lower() for sign in HARDWARE_FAULTS):
            raise
        raise _Crash(f"{stage} raised {type(error).__name__}: {error}"[:300].rstrip(". ")) from error
