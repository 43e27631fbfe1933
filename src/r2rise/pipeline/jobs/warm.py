"""A process that imports the heavy libraries once for a local run, and forks each job from itself.

Importing torch takes longer than most jobs do. The process lasts as long as the run, and a job as long as its command.
"""

import contextlib
import functools
import gc
import importlib
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from r2rise.pipeline.jobs.environment import job_environment
from r2rise.pipeline.layout import WARM_ADDRESS

# With this, an import that asks whether CUDA is there does not start it, which would break it for every forked job.
GENTLE_CUDA_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"
SOCKET_PATH_BYTES = 100
# Starts a request that is not a job.
PRELOAD = "import"


@contextlib.contextmanager
def warm_process() -> Iterator[dict[str, str]]:
    """Gives the environment variables with which a job uses it. Without them, each job imports what it needs."""
    with tempfile.TemporaryDirectory(prefix="r2rise-") as private:
        address = f"{private}/jobs"
        # Forking after such imports is only safe on Linux.
        if sys.platform != "linux" or len(os.fsencode(address)) > SOCKET_PATH_BYTES:
            yield {}
            return
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen(1024)
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
                env=job_environment() | {GENTLE_CUDA_CHECK: "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                # Out of reach of what kills the run, so that it can then end the jobs.
                start_new_session=True,
            )
        with process:
            try:
                yield {WARM_ADDRESS: address}
            finally:
                process.kill()


def preload(variables: Mapping[str, str], modules: Iterable[str]) -> None:
    """Have the warm process, if there is one, import these while no job is waiting for it."""
    if WARM_ADDRESS in variables:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(variables[WARM_ADDRESS])
            connection.sendall("\0".join([PRELOAD, *dict.fromkeys(modules)]).encode())


def _serve(listener: socket.socket) -> None:
    gc.disable()  # imports make no garbage, and looking for it takes a fifth of their time
    from r2rise.pipeline.jobs.execute import execute, parse
    from r2rise.pipeline.plan import Plan
    from r2rise.pipeline.study import thaw

    plan, wanted = None, list[str]()
    # Standard input closes when the run ends, however it ends.
    while sys.stdin not in (ready := select.select([listener, sys.stdin], [], [], 0 if wanted else None)[0]):
        if not ready:
            _import([wanted.pop(0)])
            continue
        with listener.accept()[0] as connection:
            words = os.fsdecode(connection.recv(65_536)).split("\0")
            if words[0] in (PRELOAD, ""):
                wanted += words[1:]
                continue
            folder, study, *arguments = words
            os.chdir(folder)
            plan, call = plan or Plan(thaw(study)), parse(arguments)
            # Users' own code is never imported here: it may start threads, or CUDA.
            _import(plan.nodes[call.key].imports if call.key else ())
            gc.freeze()
            if os.fork() == 0:
                try:
                    listener.close()
                    _supervise(connection, functools.partial(execute, plan, call))
                finally:
                    os._exit(0)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _supervise(connection: socket.socket, work: Callable[[], int]) -> None:
    """Do the work in a child. End it, and all that it started, once it is done, or its command or the run has gone."""
    outcome, report = os.pipe()
    if (worker := os.fork()) == 0:
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        del os.environ[GENTLE_CUDA_CHECK]
        gc.enable()
        os.write(report, bytes([work()]))
        return
    os.setpgid(worker, worker)
    os.close(report)
    finished = outcome in select.select([outcome, connection, sys.stdin], [], [])[0]
    with contextlib.suppress(ProcessLookupError):
        os.killpg(worker, signal.SIGKILL)
    with contextlib.suppress(OSError):
        connection.send((finished and os.read(outcome, 1)) or b"\1")
    os.waitpid(worker, 0)


def _import(modules: Iterable[str]) -> None:
    for module in modules:
        with contextlib.suppress(Exception):  # the job will meet it again, and report it
            importlib.import_module(module)


if __name__ == "__main__":
    listening = socket.socket(fileno=int(sys.argv[1]))
    address = Path(listening.getsockname())
    _serve(listening)
    # A run that was killed could not tidy up.
    with contextlib.suppress(OSError):
        address.unlink()
        address.parent.rmdir()
    os._exit(0)
