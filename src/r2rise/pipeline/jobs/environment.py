"""The threads, memory and GPU that one job may use."""

import contextlib
import fcntl
import itertools
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from r2rise.files import value_digest

# GPU memory set aside for a job: its CUDA context, network and frames.
JOB_MEGABYTES = 2500
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def limit_threads() -> None:
    """Jobs run side by side, one to a core. Call this before NumPy or torch is imported."""
    os.environ.update(ONE_THREAD)


def job_environment() -> dict[str, str]:
    """This process's variables, with one thread, and with freed memory kept in huge pages unless the user says not.

    glibc otherwise returns each batch's tensors to the system, and getting them back is a third of a CNN's update.
    """
    malloc = {"mmap_threshold": 32 * 2**20, "trim_threshold": 256 * 2**20, "hugetlb": 1}
    tunables = ":".join(f"glibc.malloc.{key}={value}" for key, value in malloc.items())
    return {"GLIBC_TUNABLES": tunables, **os.environ, **ONE_THREAD}


def _gpus() -> tuple[list[str], int]:
    """The GPUs that this job may use, and how many jobs fit on each."""
    rows = []
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=uuid,memory.total", "--format=csv,noheader,nounits"]
        rows = re.findall(r"(GPU-\S+), (\d+)", subprocess.run(query, capture_output=True, text=True).stdout)
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(uuid for uuid, _ in rows))
    megabytes = min((int(size) for _, size in rows), default=8 * JOB_MEGABYTES)
    return [gpu for gpu in listed.split(",") if gpu], max(1, megabytes // JOB_MEGABYTES)


@contextlib.contextmanager
def claim_gpu(device: str, folder: Path, *, alone: bool = False) -> Iterator[None]:
    """Wait for the first free seat, counting across the GPUs in turn. The system frees a seat when its job dies."""
    # A GPU that SLURM did not hand to this job is somebody else's.
    if device == "cpu" or ("SLURM_JOB_ID" in os.environ and "CUDA_VISIBLE_DEVICES" not in os.environ):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    gpus, seats = _gpus() if os.environ.get("CUDA_VISIBLE_DEVICES") != "" else ([], 0)
    if not gpus:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    for seat, gpu in itertools.cycle(itertools.product(range(1 if alone else seats), gpus)):
        with (folder / value_digest([os.uname().nodename, gpu, seat])).open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.01)
                continue
            except OSError:
                pass  # a file system without locks: every job takes the first GPU
            os.environ["CUDA_VISIBLE_DEVICES"] = gpu
            yield
            return
