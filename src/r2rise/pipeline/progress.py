"""Telling the user how long is left, and at the end what to open."""

import json
import logging
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from r2rise.errors import ERROR_PREFIX
from r2rise.pipeline.graph import Graph
from r2rise.pipeline.paths import folder_name

WORTH_OPENING = ("report.html", "importance.csv", "curated.csv", "curated.npz", "summary.json")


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


def _is_news(record: logging.LogRecord) -> bool:
    """Snakemake says five lines about every job, which its log file keeps."""
    routine = getattr(record, "event", None) in ("job_started", "job_finished", "progress")
    return not routine and record.msg != "Select jobs to execute..."


class Progress:
    def __init__(self, workflow: Any, guess: Callable[[Any], float]) -> None:
        self.workflow, self.guess = workflow, guess
        self.stopped = threading.Event()

    def start(self) -> None:
        jobs = {job: self.guess(job.wildcards) for job in self.workflow.dag.needrun_jobs()}
        for handler in self.workflow.logger_manager.logger.handlers:
            if not isinstance(handler, logging.FileHandler) and not self.workflow.output_settings.verbose:
                handler.addFilter(_is_news)
        if not any(str(part) == "all" for part in self.workflow.output_settings.quiet or ()):
            threading.Thread(target=self._watch, args=(jobs,), daemon=True).start()

    def stop(self) -> None:
        self.stopped.set()

    def _watch(self, waiting: dict[Any, float]) -> None:
        workflow, total = self.workflow, len(waiting)
        workers = workflow.cores if workflow.local_exec else min(workflow.nodes, total)
        running: dict[Any, tuple[float, float]] = {}
        begun = due = time.monotonic()
        spent = guessed = 20.0  # trust the guesses until this much real work has been seen
        while not self.stopped.wait(0.25):
            now = time.monotonic()
            running |= {job: (waiting.pop(job), now) for job in set(workflow.scheduler.running) if job in waiting}
            for job in [job for job in running if job not in workflow.scheduler.running]:
                guess, started = running.pop(job)
                spent, guessed = spent + now - started, guessed + guess
            if now < due:
                continue
            waiting = {job: guess for job, guess in waiting.items() if not workflow.dag.finished(job)}
            left = time_left(waiting.values(), [(g, now - t) for g, t in running.values()], spent / guessed, workers)
            doing = ", ".join(sorted({job.rule.name for job in running}))
            done = total - len(waiting) - len(running)
            print(
                f"[{duration(now - begun)}] {done} of {total} jobs, about {duration(left)} left: {doing}",
                file=sys.stderr,
            )
            due = now + min(max(5, (now - begun) / 10), 300)


def failure_message(logs: list[Path]) -> str:
    """Each distinct error once, since on a cluster this is the only place where it shows."""
    errors = {}
    for log in sorted(logs):
        _, found, error = (log.read_text(errors="replace") if log.exists() else "").rpartition(ERROR_PREFIX)
        errors[error.strip() if found else "a job ended without a message: it was killed, or the disk is full."] = log
    lines = [f"{ERROR_PREFIX}{error}\n  (log: {log})" for error, log in list(errors.items())[:5]]
    return "\n".join(
        ["", *lines, "The run stopped. Finished work is kept, and the same command takes it up again.", ""]
    )


def closing_message(graph: Graph) -> str:
    lines = []
    for experiment in graph.experiments:
        path = graph.folder / folder_name(experiment.source.env) / folder_name(experiment.learner) / "summary.json"
        if path.exists():
            summary = json.loads(path.read_bytes())
            texts = [summary["map"]["verdict"], *summary["map"]["problems"].values()]
            texts += [summary["curation"]["verdict"]] if summary["curation"] else []
            lines += ["", f"{experiment.source.env}, {experiment.learner}"]
            lines += [textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="  ") for text in texts]
    present = [path for path in graph.published if path.exists()]
    paths = [path for name in WORTH_OPENING for path in present if path.name == name]
    paths += sorted({path.parent for path in present if path.suffix == ".png"})
    return "\n".join([*lines, "", "Worth opening:", *(f"  {path.resolve()}" for path in paths)] if paths else lines)
