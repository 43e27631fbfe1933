"""Running a plan's jobs on this machine without Snakemake, as the Python API and `r2rise estimate` do."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterable

from r2rise.errors import ERROR_PREFIX, WAITING_PREFIX, InputError
from r2rise.pipeline.jobs.environment import job_environment
from r2rise.pipeline.jobs.warm import preload, warm_process
from r2rise.pipeline.layout import STUDY_FILE, WARM_ADDRESS
from r2rise.pipeline.lock import lock_results
from r2rise.pipeline.nodes import Node
from r2rise.pipeline.plan import Plan
from r2rise.pipeline.progress import Progress, said_in
from r2rise.pipeline.schedule import Job, Schedule
from r2rise.pipeline.shards import Workers
from r2rise.pipeline.study import freeze


def make(plan: Plan, nodes: Iterable[Node], cores: int, *, quiet: bool = False) -> None:
    """Compute whatever the cache lacks of these nodes. The first failure stops the rest, and is raised."""
    schedule = Schedule(plan, Workers(cores))
    waiting = sorted(schedule.missing(nodes), key=schedule.priority, reverse=True)
    if not waiting:
        return
    running: dict[Job, subprocess.Popen[bytes]] = {}
    awaited: list[str] = []
    with (
        lock_results(plan.cache),
        warm_process() as warm,
        contextlib.closing(Progress(waiting, cores, quiet=quiet)) as progress,
    ):
        preload(warm, (module for job in waiting for module in job.node.imports))
        inherited = {name: value for name, value in job_environment().items() if name != WARM_ADDRESS}
        variables, looked = inherited | warm | {STUDY_FILE: freeze(plan.study)}, 0.0
        try:
            while waiting or running:
                unfinished = {job.node for job in [*waiting, *running]}
                for job in [job for job in waiting if unfinished.isdisjoint(job.node.parents)][: cores - len(running)]:
                    waiting.remove(job)
                    running[job] = _start(job, min(cores, job.node.threads), variables)
                while not (ended := [job for job, process in running.items() if process.poll() is not None]):
                    time.sleep(0.01)
                    if time.monotonic() > looked + 0.25:
                        progress.update()
                        looked = time.monotonic()
                for job in ended:
                    if running.pop(job).returncode:
                        awaited += _awaited_by(job)
                        waiting = [other for other in waiting if other.node is job.node]
        finally:
            for process in running.values():
                process.kill()
                process.wait()
    if awaited:
        raise InputError(awaited[0])


def _awaited_by(failed: Job) -> list[str]:
    """If a job waits for a person, the rest of its batch is still prepared. Any other failure is raised."""
    if awaited := said_in(failed.log, WAITING_PREFIX):
        return awaited
    error = InputError(*said_in(failed.log, ERROR_PREFIX) or ["a job was killed. The machine may be out of memory."])
    if failed.log.exists():
        error.add_note(f"\nThe end of the job's log:\n{failed.log.read_text(errors='replace')[-3000:]}")
    raise error


def _start(job: Job, threads: int, variables: dict[str, str]) -> subprocess.Popen[bytes]:
    call = [job.node.function, job.node.key, *map(str, job.shard or ()), f"--threads={threads}", f"--log={job.log}"]
    return subprocess.Popen([sys.executable, "-P", "-m", "r2rise.pipeline.jobs", *call], env=variables)
