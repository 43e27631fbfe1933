"""The threads and the GPU that one job may use."""

import contextlib
import fcntl
import itertools
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from r2rise.paths import CACHE


def limit_threads() -> None:
    """Jobs run side by side, one to a core. Call this before NumPy or torch is imported."""
    os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))


def visible_gpus() -> list[str]:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in listed.split(",") if gpu]
    if not shutil.which("nvidia-smi"):
        return []
    query = subprocess.run(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True)
    return query.stdout.split() if query.returncode == 0 else []


@contextlib.contextmanager
def claim_gpu(device: str, folder: Path = CACHE / "gpus") -> Iterator[None]:
    """Take the first free seat, counting across the GPUs in turn. The system frees a seat when its job dies."""
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    gpus = visible_gpus()
    if len(gpus) < 2:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    for seat in itertools.count():
        with (folder / f"{os.uname().nodename}-{seat}").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            os.environ["CUDA_VISIBLE_DEVICES"] = gpus[seat % len(gpus)]
            yield
            return
