"""python -m r2rise.pipeline.jobs JOB LOG THREADS: run one job, through the run's warm process if it has one."""

import os
import socket
import sys
from pathlib import Path

from r2rise.pipeline.jobs import STUDY_FILE, WARM_ADDRESS


def main(arguments: list[str]) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        if WARM_ADDRESS in os.environ and connection.connect_ex(os.environ[WARM_ADDRESS]) == 0:
            socket.send_fds(
                connection, [os.fsencode("\0".join([str(Path.cwd()), os.environ[STUDY_FILE], *arguments]))], [2]
            )
            return (connection.recv(1) or b"\1")[0]

    from r2rise.pipeline.jobs.environment import limit_threads

    limit_threads()
    from r2rise.pipeline.frozen import thaw
    from r2rise.pipeline.graph import Graph
    from r2rise.pipeline.jobs.execute import execute

    return execute(Graph(thaw()), *arguments)


# Tearing down torch takes a fifth of a second, and every file is already closed.
os._exit(main(sys.argv[1:]))
