"""Telling the user what a run will do, how long is left, what went wrong, and at the end what to open."""

import json
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from r2rise.errors import WARNING_PREFIX
from r2rise.pipeline.experiment import SUMMARY
from r2rise.pipeline.plan import Plan
from r2rise.pipeline.publish import Manifest, edited
from r2rise.pipeline.schedule import Job

WORTH_OPENING = ("report.html", "importance.csv", "groups.csv", "curated", SUMMARY)
# The guesses are trusted until this much real work has been seen.
TRUSTED_SECONDS = 20.0
MOST_MESSAGES = 10


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def time_left(waiting: Iterable[float], running: Iterable[tuple[float, float]], pace: float, workers: int) -> float:
    """From jobs' guessed seconds, the running jobs' (guess, seconds so far), and the ratio of real to guessed time."""
    unfinished = [max(guess * pace - spent, 0.1 * spent) for guess, spent in running]
    longest = max(unfinished, default=0)
    rest = pace * sum(waiting)
    # With a lone job running, the others are waiting for it.
    return longest + rest / workers if len(unfinished) == 1 else max(longest, (sum(unfinished) + rest) / workers)


def said_in(log: Path, prefix: str) -> list[str]:
    """What a job has logged for the user. An error, unlike a warning, may take several lines, and ends the log."""
    try:
        texts = log.read_text(errors="replace").split(prefix)[1:]
    except OSError:
        return []
    return [text.partition("\n")[0] for text in texts] if prefix == WARNING_PREFIX else [t.strip() for t in texts[-1:]]


class Progress:
    """Follows jobs by their files. A terminal or a notebook gets one bar, and a log gets a line now and then."""

    def __init__(self, jobs: Sequence[Job], workers: int, *, quiet: bool = False) -> None:
        self.workers, self.total, self.quiet = workers, len(jobs), quiet
        # A job has started once its log is not the one that an earlier run left.
        self.waiting = {job: _written(job.log) for job in jobs}
        self.running: dict[Job, float] = {}
        self.begun = self.due = time.monotonic()
        self.spent = self.guessed = TRUSTED_SECONDS
        self.said: set[str] = set()
        self.bar: Any = None
        if not quiet and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            layout = "{percentage:3.0f}%|{bar:20}| {desc}"
            self.bar = tqdm(
                total=sum(job.seconds for job in jobs),
                bar_format=layout,
                ncols=shutil.get_terminal_size().columns,
                nrows=2,
            )

    def update(self) -> list[Job]:
        """Gives the jobs that have finished since the last call."""
        now = time.monotonic()
        for job in [job for job, before in self.waiting.items() if _written(job.log) != before]:
            del self.waiting[job]
            self.running[job] = now
        finished = [job for job in self.running if job.is_done()]
        for job in finished:
            self.spent, self.guessed = self.spent + now - self.running.pop(job), self.guessed + job.seconds
            for warning in said_in(job.log, WARNING_PREFIX):
                self.say_once(WARNING_PREFIX + warning)
        if self.bar is not None:
            self.bar.n = min(self.guessed - TRUSTED_SECONDS, self.bar.total)
            self.bar.set_description_str(self._status(now))
        elif now >= self.due and not self.quiet:
            self.say(f"[{duration(now - self.begun)}] {self._status(now)}")
            self.due = now + min(max(30, (now - self.begun) / 4), 1800)
        return finished

    def _status(self, now: float) -> str:
        running = [(job.seconds, now - started) for job, started in self.running.items()]
        left = time_left((job.seconds for job in self.waiting), running, self.spent / self.guessed, self.workers)
        doing = ", ".join(sorted({job.node.stage for job in self.running})) or "waiting"
        done = self.total - len(self.waiting) - len(running)
        return f"{done} of {self.total} jobs" + (f", about {duration(left)} left: {doing}" if done < self.total else "")

    def say(self, text: str) -> None:
        tqdm.write(text, file=sys.stderr)

    def say_once(self, text: str, detail: str = "") -> None:
        if text not in self.said and len(self.said) < MOST_MESSAGES:
            self.said.add(text)
            self.say(text + detail)

    def close(self) -> None:
        if self.bar is not None:
            self.update()
            self.bar.close()


def _written(log: Path) -> int | None:
    try:
        return log.stat().st_mtime_ns
    except OSError:
        return None


def outlook(plan: Plan, jobs: Sequence[Job], cores: int) -> str:
    """What a run will do, why it is doing anything again, and what that will cost."""
    lines = [f"{each.source.env}, {each.learner}: {each.design.description}" for each in plan.experiments]
    if jobs and (changed := _changes(Manifest.read(plan.folder).inputs, plan.study.inputs(plan.nodes.values()))):
        lines.append(f"Changed since the last run, so what depends on it is redone: {changed}.")
    seconds = sum(job.seconds for job in jobs)
    retrains = sum(job.retrains for job in jobs)
    cost = f"{duration(seconds / cores)} on {cores} core{'s' * (cores > 1)} ({seconds / 3600:.2f} core-hours)"
    return "\n".join([*map(_wrapped, lines), f"{retrains:,} retrains to do, at a guess {cost}."])


def _changes(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    changed = [name for name, digest in now.items() if before.get(name, digest) != digest]
    changed.sort(key=lambda name: name.startswith("r2rise"))
    return ", ".join(changed[:6]) + (f" and {len(changed) - 6} more" if len(changed) > 6 else "")


def verdicts(summary: Mapping[str, Any]) -> list[str]:
    texts = [part["verdict"] for name in ("map", "groups", "curation") if (part := summary.get(name))]
    problems = (summary.get("map") or {}).get("problems", {}).values()
    # In a study of groups, the map's verdict is the groups'.
    return list(dict.fromkeys([*texts[:1], *problems, *texts[1:]]))


def closing_message(plan: Plan) -> str:
    manifest, lines = Manifest.read(plan.folder), []
    current = [plan.folder / name for name in plan.published if plan.edition.is_current(name, plan.folder, manifest)]
    for experiment in plan.experiments:
        if plan.folder / experiment.name / SUMMARY in current:
            summary = json.loads((experiment.findings["summary"] / SUMMARY).read_bytes())
            lines += ["", f"{experiment.source.env}, {experiment.learner}"]
            lines += [textwrap.indent(_wrapped(text), "  ") for text in verdicts(summary)]
    for path in edited(plan.folder):
        lines += ["", f"You have changed {path}, so it is left as it is. Move it away to get r2rise's own again."]
    figures = sorted({path.parent for path in current if path.suffix == ".png"})
    others = [path for path in current if path.parent not in figures]
    paths = [path for start in WORTH_OPENING for path in others if path.name.startswith(start)] + figures
    return "\n".join([*lines, "", "Worth opening:", *(f"  {path.resolve()}" for path in paths)] if paths else lines)


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)
