"""Tidying up after a process that was killed, and so could not do it itself."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def if_killed(*command: str) -> Iterator[int]:
    """Run `command` if this process dies inside the block.

    A shell waits on a pipe, which the kernel closes however we end. It leads a process group of
    its own, which a Ctrl-C does not reach; the block is given that group's id.
    """
    with subprocess.Popen(
        ["sh", "-c", 'read -r _; exec "$@"', "sagekeel-janitor", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    ) as janitor:
        try:
            yield janitor.pid
        finally:
            janitor.kill()
