"""A process that imports the heavy libraries once for a local run, and forks each job from itself.

Importing torch takes longer than many jobs do. The process lasts as long as the run, and a job as long as its command.
"""

import contextlib
import gc
import importlib
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from r2rise.pipeline.jobs import WARM_ADDRESS
from r2rise.pipeline.jobs.environment import limit_threads, tune_malloc

# What jobs import only once they run. Users' own code is never imported here: it may start threads, or CUDA.
LATE_IMPORTS = {
    "prepare.record_demos": ["r2rise.experts.load"],
    "present.draw_figure": ["r2rise.report.figures.maps", "r2rise.report.figures.returns"],
    "bc": ["r2rise.learners.mlp", "r2rise.learners.cnn"],
    "gail": ["r2rise.learners.gail", "torch._dynamo"],
    "imitation_bc": ["r2rise.learners.imitation_bc", "torch._dynamo"],
}


@contextlib.contextmanager
def warm_process(*first_imports: str) -> Iterator[None]:
    """Jobs that start inside this block use it. Without it, each imports what it needs by itself."""
    # Forking after such imports is only safe on Linux.
    if WARM_ADDRESS in os.environ or sys.platform != "linux":
        yield
        return
    tune_malloc()
    with tempfile.TemporaryDirectory(prefix="r2rise-") as private, contextlib.ExitStack() as ending:
        with socket.socket(socket.AF_UNIX) as listener, contextlib.suppress(OSError):  # a socket's path must be short
            listener.bind(f"{private}/jobs")
            listener.listen(1024)
            command = [sys.executable, "-P", "-m", __name__, str(listener.fileno()), *first_imports]
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
            process = subprocess.Popen(command, pass_fds=[listener.fileno()], **pipes)
            os.environ[WARM_ADDRESS] = f"{private}/jobs"
            ending.callback(os.environ.pop, WARM_ADDRESS, None)
            ending.callback(process.kill)
        yield


def _serve(listener: socket.socket, first_imports: list[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    limit_threads()
    # Asking CUDA itself whether it is there, as an import might, would break it for every forked job.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    gc.disable()  # imports make no garbage, and looking for it takes a fifth of their time
    from r2rise.pipeline.frozen import thaw
    from r2rise.pipeline.graph import Graph
    from r2rise.pipeline.jobs.execute import execute

    _import(first_imports)
    graph = None
    # Standard input closes when the run ends, however it ends.
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        message, terminal, _, _ = socket.recv_fds(connection, 16_384, 1)
        if not message:
            continue
        folder, study, job, log, threads = os.fsdecode(message).split("\0")
        os.chdir(folder)
        graph = graph or Graph(thaw(Path(study)))
        key = graph.steps[Path(log).parent].owner.experiment.learner if job == "play.retrain_masks" else job
        _import([f"r2rise.pipeline.jobs.{job.partition('.')[0]}", *LATE_IMPORTS.get(key, [])])
        gc.freeze()
        if os.fork() == 0:
            try:
                gc.enable()
                listener.close()
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                os.dup2(terminal[0], 2)
                threading.Thread(target=_end_with, args=(connection,), daemon=True).start()
                connection.send(bytes([execute(graph, job, log, threads)]))
            finally:
                os._exit(0)
        connection.close()
        os.close(terminal[0])
        if job.startswith("prepare."):  # every other job waits for this one, so a core is idle
            _import(LATE_IMPORTS["present.draw_figure"])
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _import(modules: list[str]) -> None:
    for module in modules:
        with contextlib.suppress(ImportError):  # the job will meet it again, and report it
            importlib.import_module(module)


def _end_with(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.recv(1)
    os._exit(1)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
