"""Lists of what to keep: curated.csv, as a run or the report writes it, or an audit's tables."""

from pathlib import Path

import numpy as np

from r2rise.data.formats.arrays.names import plain
from r2rise.data.sheets import Sheet
from r2rise.errors import InputError

UNSAID = -1


class KeepList:
    """Rows of `episode, start, stop` and `keep` or `flagged`. With no start and stop, a row is a whole episode."""

    def __init__(self, path: Path) -> None:
        self.sheet = Sheet(path)
        self.columns = {plain(name): name for name in self.sheet.names}
        # An audit names what to remove, and says nothing of the rest.
        self.from_audit = "keep" not in self.columns
        if "episode" not in self.columns or (self.from_audit and not {"flagged", "suspicion"} & set(self.columns)):
            raise InputError(
                f"its columns are {', '.join(self.sheet.names)}. It needs episode, start, stop and keep, as "
                "curated.csv has, or flagged in place of keep, as an audit's episodes.csv has."
            )
        if ("start" in self.columns) != ("stop" in self.columns):
            raise InputError("it has only one of the columns start and stop. Give both, or neither for whole episodes.")
        self.episode = self._whole_numbers("episode")
        self.start, self.stop = self._whole_numbers("start", blank=0), self._whole_numbers("stop", blank=0)
        decision = "flagged" if self.from_audit else "keep"
        said = self._whole_numbers(decision) if decision in self.columns else np.ones(len(self.sheet), int)
        self._require(said <= 1, f"{decision} must be 0 or 1.")
        self.keep = 1 - said if self.from_audit else said

    @property
    def step_limit(self) -> int | None:
        """What ended episodes in a file that does not flag its time limits: the longest one, in a complete list."""
        return None if self.from_audit else int(self.stop.max(initial=0)) or None

    def frames(self, lengths: np.ndarray) -> np.ndarray:
        """A flag for each frame of episodes of these lengths."""
        mismatch = "Is this the dataset that the list was made for?"
        self._require(self.episode < len(lengths), f"the dataset's last episode is {len(lengths) - 1}. {mismatch}")
        self._require(self.stop <= lengths[self.episode], f"stop is past the episode's end. {mismatch}")
        stop = np.where((self.start == 0) & (self.stop == 0), lengths[self.episode], self.stop)
        self._require(self.start < stop, "stop must be greater than start.")
        ends = np.cumsum(lengths)
        firsts, decided = (ends - lengths)[self.episode], np.full(ends[-1], UNSAID, np.int8)
        for row in np.flatnonzero(self.keep == 0).tolist() if self.from_audit else range(len(self.keep)):
            frames = decided[firsts[row] + self.start[row] : firsts[row] + stop[row]]
            if (frames == 1 - self.keep[row]).any():
                raise InputError(f"line {self.sheet.line(row)}: an earlier line says the opposite of these frames.")
            frames[:] = self.keep[row]
        if not self.from_audit and len(unsaid := np.flatnonzero(decided == UNSAID)):
            episode = int(np.searchsorted(ends, unsaid[0], side="right"))
            raise InputError(
                f"no line covers frame {unsaid[0] - ends[episode] + lengths[episode]} of episode {episode}. To drop "
                f"frames, set keep to 0 and leave their line in. {mismatch}"
            )
        return decided != 0

    def _whole_numbers(self, column: str, blank: int | None = None) -> np.ndarray:
        if column not in self.columns:
            return np.full(len(self.sheet), blank)
        values = self.sheet.numbers(self.columns[column])
        values = values if blank is None else np.nan_to_num(values, nan=blank)
        self._require(
            (values >= 0) & (values < 2**53) & (values == values.round()), f"{column} must be a whole number from 0."
        )
        return values.astype(int)

    def _require(self, fine: np.ndarray, complaint: str) -> None:
        if not fine.all():
            raise InputError(f"line {self.sheet.line(int(fine.argmin()))}: {complaint}")
