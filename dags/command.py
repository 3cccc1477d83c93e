"""Starts `liftline task`, passes on its log, answers its lookups, and leaves none of its processes behind."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib.util import find_spec
from queue import Empty, SimpleQueue
from typing import IO

from liftline.dags import __version__
from liftline.dags.protocol import Message, Request, Result, decode, encode, versions

# Long enough to pull an image.
START_SECONDS = 900
STOP_SECONDS = 10
# Liftline has no use for Airflow's own secrets, and asks for the connections that it needs.
AIRFLOWS_OWN = ("AIRFLOW__", "AIRFLOW_CONN_", "AIRFLOW_VAR_")
# These would give another Python this one's packages.
THIS_PYTHONS = ("PYTHON", "VIRTUAL_ENV")
# Of a program that ran and did something else, of a usage error, and of a shell that could not start the program.
WRONG_COMMAND_STATUSES = (0, 2, 126, 127)

log = logging.getLogger("airflow.task.liftline")


class WrongCommand(Exception):
    """Trying again cannot help."""


class Command:
    """One run of the command. With no `program`, that is the Liftline in this environment."""

    def __init__(self, program: Sequence[str] | None) -> None:
        self._program = program
        self._name = f"The command '{program[0]}'" if program else "Liftline"
        self._inbox: SimpleQueue[tuple[str, bytes]] = SimpleQueue()
        self._last_output = ""

    def run(self, request: Request, lookup: Callable[[str], Message | None], on_run: Callable[[str], None]) -> Result:
        """`lookup` finds a connection. `on_run` gets the run's address as soon as it is known."""
        try:
            self._process = self._start()
        except WrongCommand as error:
            return Result("refused", str(error))
        try:
            self._send("request", versions=versions(__version__), request=asdict(request))
            self._expect_hello()
            return self._serve(lookup, on_run)
        except WrongCommand as error:
            return Result("refused", str(error))
        except ChildProcessError as error:
            return Result("failed", str(error))
        finally:
            self._stop()

    def cancel(self) -> None:
        """Safe in a signal handler."""
        self._inbox.put(("cancel", b""))

    def _start(self) -> subprocess.Popen[bytes]:
        if not self._program and not find_spec("liftline.pipelines"):
            raise WrongCommand(
                "Airflow's environment has only Liftline's DAGs. Say where Liftline is, as in "
                'campaign_dags(folder, command=["/opt/liftline/bin/liftline"]).'
            )
        hidden = AIRFLOWS_OWN + THIS_PYTHONS if self._program else AIRFLOWS_OWN
        try:
            process = subprocess.Popen(
                [*(self._program or [sys.executable, "-P", "-m", "liftline.pipelines.cli"]), "task"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={name: value for name, value in os.environ.items() if not name.startswith(hidden)},
                # So that it outlives a SIGKILL of the task's process group, and can end its own children.
                start_new_session=True,
            )
        except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
            raise WrongCommand(
                f"{self._name} cannot be started on this worker: {error.strerror}. Install Liftline there, or "
                "correct `command` in the DAG file."
            ) from None
        streams = {"stdout": process.stdout, "stderr": process.stderr}
        self._readers = [threading.Thread(target=self._read, args=each, daemon=True) for each in streams.items()]
        for reader in self._readers:
            reader.start()
        return process

    def _expect_hello(self) -> None:
        hello = next(self._messages(deadline=time.monotonic() + START_SECONDS), None)
        if not hello or hello["kind"] != "hello":
            status = 0 if hello else self._stop()
            raise (WrongCommand if status in WRONG_COMMAND_STATUSES else ChildProcessError)(
                f"{self._name} did not answer as `liftline task` does. It must start Liftline {__version__}, and pass "
                f"on its arguments, input and output with no terminal. {self._last_words()}".strip()
            )
        if hello["versions"] != versions(__version__):
            raise WrongCommand(
                f"The DAGs are of Liftline {versions(__version__)}, but the command runs {hello['versions']}. "
                "Install the same version on both sides."
            )

    def _serve(self, lookup: Callable[[str], Message | None], on_run: Callable[[str], None]) -> Result:
        for message in self._messages():
            match message["kind"]:
                case "log":
                    log.log(message["level"], "%s", message["text"])
                case "lookup":
                    self._send("connection", fields=lookup(message["connection"]))
                case "run":
                    on_run(message["address"])
                case "result":
                    # Closing its input sooner would cut its clearing up short.
                    with suppress(subprocess.TimeoutExpired):
                        self._process.wait(STOP_SECONDS)
                    return Result(**message["result"])
        status = self._stop()
        is_killed = status in (-signal.SIGKILL, 128 + signal.SIGKILL)
        why = "If the machine ran out of memory, lower memory_limit." if is_killed else self._last_words()
        raise ChildProcessError(f"Liftline ended with status {status} before the step did. {why}".strip())

    def _messages(self, deadline: float | None = None) -> Iterator[Message]:
        """Until the command's output ends. Anything else that it prints is logged."""
        while True:
            try:
                source, line = self._inbox.get(timeout=deadline and max(deadline - time.monotonic(), 0))
            except Empty:
                raise ChildProcessError(f"{self._name} did not answer within {START_SECONDS} s.") from None
            if source == "cancel":
                raise ChildProcessError("The task was told to stop.")
            if source == "stdout" and not line:
                return
            if source == "stdout" and (message := decode(line)):
                yield message
            else:
                self._log_output(line)

    def _read(self, source: str, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                self._inbox.put((source, line))
        self._inbox.put((source, b""))

    def _send(self, kind: str, **fields: object) -> None:
        assert self._process.stdin
        # If it has ended, the end of its output will say so.
        with suppress(BrokenPipeError):
            self._process.stdin.write(encode(kind, **fields))
            self._process.stdin.flush()

    def _log_output(self, line: bytes) -> None:
        if text := line.decode(errors="replace").rstrip():
            log.info("%s", text)
            self._last_output = text

    def _last_words(self) -> str:
        return f"It last printed: {self._last_output[:300]}" if self._last_output else ""

    def _stop(self) -> int:
        """Returns the exit status. The end of its input stops Liftline also where no signal would reach it."""
        process = self._process
        assert process.stdin
        if not process.stdin.closed:
            with suppress(BrokenPipeError):
                process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            for reader in self._readers:
                reader.join(STOP_SECONDS)
            while not self._inbox.empty():
                if not decode(line := self._inbox.get()[1]):
                    self._log_output(line)
        return process.wait()
