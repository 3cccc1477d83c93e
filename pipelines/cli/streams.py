"""Lets a command finish, with its own exit status, after a reader such as `head` has closed the pipe."""

import io
from collections.abc import Buffer
from typing import TextIO


class _UntilClosed(io.FileIO):
    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return memoryview(data).nbytes


def until_closed(stream: TextIO) -> TextIO:
    """Dying of SIGPIPE instead could stop a run halfway, also when a database drops its connection."""
    file = io.BufferedWriter(_UntilClosed(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(file, stream.encoding, stream.errors, line_buffering=True)
