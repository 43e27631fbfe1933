"""Watching over a Snakemake run: its progress, its jobs' errors, results that can be shown early, and signals."""

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from types import FrameType

import psutil
from snakemake.logging import logger

from r2rise.errors import ERROR_PREFIX, WAITING_PREFIX, DamagedCacheError
from r2rise.pipeline.plan import Plan
from r2rise.pipeline.progress import Progress, said_in
from r2rise.pipeline.publish import publish
from r2rise.pipeline.schedule import Job


class Monitor:
    def __init__(self, plan: Plan, jobs: Sequence[Job], workers: int, publishing_log: Path, *, quiet: bool) -> None:
        self.plan, self.publishing_log = plan, publishing_log
        self.progress = Progress(jobs, workers, quiet=quiet)
        self.explained = False
        self.snakemakes_errors: list[str] = []
        self.interrupted = False
        self.stopped = threading.Event()
        self.thread = threading.Thread(target=self._watch, daemon=True)

    def start(self, *, hush: bool) -> None:
        for handler in logger.handlers:
            if hush and not isinstance(handler, logging.FileHandler):
                handler.addFilter(self._is_news)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._interrupt)
        self.thread.start()

    def _is_news(self, record: logging.LogRecord) -> bool:
        """Snakemake's log file keeps all that it says. Its errors are shown only if no job's log explains them."""
        if record.levelno >= logging.ERROR:
            self.snakemakes_errors.append(record.getMessage())
        return record.levelno == logging.WARNING or getattr(record, "event", None) == "shellcmd"

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        """Snakemake would wait for local jobs to finish. It cancels a cluster's on a KeyboardInterrupt."""
        if not self.interrupted:
            self.interrupted = True
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    process.kill()
        raise KeyboardInterrupt

    def _watch(self) -> None:
        pause = 0.0
        while not self.stopped.wait(pause):
            started = time.thread_time()
            self._look()
            pause = 0.25 + 50 * (time.thread_time() - started)

    def _look(self) -> None:
        if any(job.node.published for job in self.progress.update()):
            with contextlib.suppress(OSError, DamagedCacheError):  # the publishing job will meet it again
                publish(self.plan.folder, self.plan.edition, only_adding=True)
        for log in [*(job.log for job in self.progress.running), self.publishing_log]:
            for error in said_in(log, ERROR_PREFIX):
                self._report(error, log)

    def _report(self, error: str, log: Path) -> None:
        self.explained = True
        self.progress.say_once(ERROR_PREFIX + error, f"\n  (log: {log})")

    def stop(self, *, succeeded: bool) -> None:
        self.stopped.set()
        self.thread.join()
        self._look()
        self.progress.close()
        if succeeded:
            with contextlib.suppress(FileNotFoundError):
                for note in filter(None, self.publishing_log.read_text().splitlines()):
                    self.progress.say(f"\n{note}")
            return
        if not self.interrupted:
            for job in self.progress.running:
                if awaited := said_in(job.log, WAITING_PREFIX):
                    self.explained = True
                    self.progress.say_once(WAITING_PREFIX + awaited[0])
                elif not said_in(job.log, ERROR_PREFIX):
                    self._report("a job ended without a message: it was killed, or the disk is full.", job.log)
            if not self.explained:
                self.progress.say("\n".join(self.snakemakes_errors))
        self.progress.say("The run stopped. Finished work is kept, and the same command takes it up again.")
