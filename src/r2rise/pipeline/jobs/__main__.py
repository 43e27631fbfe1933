"""python -m r2rise.pipeline.jobs FUNCTION KEY [START STOP] --threads N --log FILE: what each rule runs."""

import os
import socket
import sys

from r2rise.pipeline.layout import STUDY_FILE, WARM_ADDRESS


def main(arguments: list[str]) -> int:
    if WARM_ADDRESS in os.environ:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(os.environ[WARM_ADDRESS])
            connection.sendall(os.fsencode("\0".join([os.getcwd(), os.environ[STUDY_FILE], *arguments])))  # noqa: PTH109
            return (connection.recv(1) or b"\1")[0]

    from r2rise.pipeline.jobs.environment import limit_threads

    limit_threads()
    from r2rise.pipeline.jobs.execute import execute, parse
    from r2rise.pipeline.plan import Plan
    from r2rise.pipeline.study import thaw

    return execute(Plan(thaw(os.environ[STUDY_FILE])), parse(arguments))


# Tearing down torch takes a fifth of a second, and every file is already closed.
os._exit(main(sys.argv[1:]))
