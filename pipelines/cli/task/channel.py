"""The command's end of the pipes to an Airflow task. When the task is gone, so is this process with all it started."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue

from liftline.dags.protocol import Message, decode, encode
from liftline.pipelines.core.credentials import Credentials, from_fields
from liftline.pipelines.errors import InputError
from liftline.pipelines.store.access import with_addresses

# To record that the step broke off, and to give up its locks. The task itself waits 10.
GRACE_SECONDS = 5


class Channel(logging.Handler):
    """Takes over standard input and output, so that no library or child process can read or write messages."""

    def __init__(self) -> None:
        super().__init__()
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._received: SimpleQueue[Message | None] = SimpleQueue()
        self._sending, self._asking = threading.RLock(), threading.Lock()

    def read_request(self) -> Message:
        message = decode(self._input.readline())
        if not message or message["kind"] != "request":
            raise InputError("`liftline task` takes its request from a DAG. With docker or kubectl, add -i.")
        return message

    def send(self, kind: str, **fields: object) -> None:
        with self._sending, suppress(BrokenPipeError):
            self._output.write(encode(kind, **fields))
            self._output.flush()

    def emit(self, record: logging.LogRecord) -> None:
        self.send("log", level=record.levelno, text=with_addresses(self.format(record)))

    def credentials(self, connection: str) -> Credentials:
        with self._asking:
            self.send("lookup", connection=connection)
            answer = self._received.get()
        if not answer or not answer["fields"]:
            raise InputError(f"Airflow has no connection '{connection}'. Add it under Admin, Connections.")
        return from_fields(answer["fields"])

    @contextmanager
    def while_the_task_lives(self) -> Iterator[None]:
        """The end of input, or SIGTERM, interrupts the block as Ctrl-C would, and then ends every process."""
        # A wrapper script is left out of the group, and can still clear up.
        if os.getpgrp() != os.getpid():
            os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            yield
        except KeyboardInterrupt:
            _kill_group()

    def _listen(self) -> None:
        with suppress(OSError):
            for line in self._input:
                self._received.put(decode(line))
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        _kill_group()


def _kill_group() -> None:
    os.killpg(0, signal.SIGKILL)
    # A container's first process is immune to that.
    os._exit(128 + signal.SIGKILL)
