"""What an audit hands back."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from r2rise.data.dataset import Dataset
from r2rise.faults.save import write_files

if TYPE_CHECKING:
    import pandas as pd

# Every check scales its suspicion so that this much is flagged.
FLAG = 1.0
CAVEAT = (
    "An audit finds faults, not helpfulness: an unusual episode may be the recovery that a policy needs most. "
    "Nothing was removed. Look at the flagged frames before you drop them."
)


class Fault(NamedTuple):
    """Frames `start` to `stop` of an episode, counted from its first frame and without `stop`."""

    episode: int
    start: int
    stop: int
    suspicion: float
    kind: str
    reason: str


@dataclasses.dataclass(frozen=True)
class Audit:
    name: str
    dataset: Dataset
    # Every stretch that a check found at all odd, flagged or not.
    suspects: list[Fault]
    # For each frame, the action of policies that never saw its episode, shaped like `dataset.actions`.
    predicted: np.ndarray | None
    # What could not be checked, and why.
    notes: list[str]

    @property
    def flagged(self) -> list[Fault]:
        return sorted(fault for fault in self.suspects if fault.suspicion >= FLAG)

    @property
    def frame_suspicion(self) -> np.ndarray:
        suspicion, starts = np.zeros(len(self.dataset)), np.append(0, self.dataset.episode_ends)
        for fault in self.suspects:
            frames = suspicion[starts[fault.episode] :][fault.start : fault.stop]
            np.maximum(frames, fault.suspicion, out=frames)
        return suspicion

    @property
    def episodes(self) -> "pd.DataFrame":
        """A row for each episode, most suspect first. Only a flagged one has a reason and frames."""
        import pandas as pd

        worst = {fault.episode: fault for fault in sorted(self.suspects, key=lambda fault: fault.suspicion)}
        rows = []
        for episode in range(len(self.dataset.episode_ends)):
            fault = worst.get(episode, Fault(episode, 0, 0, 0.0, "", ""))
            flagged = fault.suspicion >= FLAG
            found = (fault.reason, fault.start, fault.stop) if flagged else ("", 0, 0)
            rows.append((episode, round(fault.suspicion, 4), int(flagged), *found))
        table = pd.DataFrame(rows, columns=["episode", "suspicion", "flagged", "reason", "start", "stop"])
        if "episode_index" in self.dataset.labels:
            table["episode_index"] = self.dataset.labels["episode_index"]
        return table.sort_values("suspicion", ascending=False, kind="stable", ignore_index=True)

    @property
    def stretches(self) -> "pd.DataFrame":
        """A row for each flagged stretch. An episode may have several."""
        import pandas as pd

        return pd.DataFrame(self.flagged, columns=list(Fault._fields)).round({"suspicion": 4})

    @property
    def keep(self) -> "pd.DataFrame":
        """Every frame, in stretches. A flagged one has `keep` 0, as in a study's curated.csv."""
        import pandas as pd

        rows = []
        for episode, kept in enumerate(np.split(self.frame_suspicion < FLAG, self.dataset.episode_ends[:-1])):
            edges = [0, *(np.flatnonzero(np.diff(kept)) + 1), len(kept)]
            rows += [(episode, start, stop, int(kept[start])) for start, stop in pairwise(edges)]
        return pd.DataFrame(rows, columns=["episode", "start", "stop", "keep"])

    @property
    def unflagged(self) -> list[int]:
        """The episodes with no flag, by the dataset's own numbers where those have gaps."""
        numbers = self.dataset.labels.get("episode_index", range(len(self.dataset.episode_ends)))
        flagged = {fault.episode for fault in self.flagged}
        return [int(number) for episode, number in enumerate(numbers) if episode not in flagged]

    def save(self, folder: str | Path, others: Mapping[str, Callable[[Path], object]] | None = None) -> list[Path]:
        """Write the tables, and any `others`. Returns where files that had been edited there were moved to."""
        tables = {"episodes.csv": self.episodes, "stretches.csv": self.stretches, "keep.csv": self.keep}
        writers = {name: functools.partial(table.to_csv, index=False) for name, table in tables.items()}
        return write_files(Path(folder), {**writers, **(others or {})})
