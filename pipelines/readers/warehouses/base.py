"""What reading and writing need from any database server."""

import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import pyarrow as pa

from liftline.pipelines.core.credentials import Credentials, without_secrets
from liftline.pipelines.core.database import identifier
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers.refusals import is_full_disk

TIMESTAMP, INSTANT = pa.timestamp("us"), pa.timestamp("us", "UTC")
LONGEST_PROBLEM = 500
SECRET_EXTRAS = re.compile(r"(?i)(password|secret|token|private_key|private_key_content|private_key_id)$")


@dataclass(frozen=True)
class ServerColumn:
    name: str
    quoted: str
    type: pa.DataType
    """In the copy, whatever the driver gives for one batch or another."""
    conversion: str = "{0}"
    is_number_as_text: bool = False

    @property
    def selected(self) -> str:
        """SQL for its value in that type."""
        return self.conversion.format(self.quoted)

    def summed(self) -> ServerColumn:
        type = pa.float64() if pa.types.is_floating(self.type) else self.type
        return replace(self, quoted=f"sum({self.quoted})", type=type)


def count_column(name: str, sql: str = "count(*)") -> ServerColumn:
    return ServerColumn(name, sql, pa.int64())


class Dialect:
    """How names and values are written so that they stay data."""

    def quote(self, name: str) -> str:
        """Exactly this name."""
        return identifier(name)

    def table(self, name: str) -> str:
        return ".".join(map(self.quote, self.parts(name)))

    def parts(self, name: str) -> list[str]:
        """Of a name such as analytics.events, whose parts may be in quotation marks or backticks."""
        parts = re.findall(r'"((?:[^"]|"")+)"|`([^`]+)`|([^.]+)', name.strip())
        return [quoted.replace('""', '"') or ticked or self.folded(bare) for quoted, ticked, bare in parts]

    def folded(self, name: str) -> str:
        """What the server takes a name without quotation marks to mean."""
        return name

    def text(self, value: str) -> str:
        return "'" + backslashed(value, "'") + "'"

    def decimal(self, digits: str) -> str:
        return digits


def backslashed(text: str, quote: str) -> str:
    text = text.replace("\\", "\\\\").replace(quote, "\\" + quote).replace("\n", "\\n").replace("\r", "\\r")
    return re.sub(r"[\x00-\x08\x0b-\x1f]", lambda found: f"\\u{ord(found[0]):04x}", text)


class Warehouse(Dialect, ABC):
    name: ClassVar[str]
    extra: ClassVar[str]
    """Of Liftline's, which installs the `modules`."""
    modules: ClassVar[tuple[str, ...]]
    advice: ClassVar[str] = "the connection's credentials and rights"
    keeps_order: ClassVar[bool] = False
    """Whether a table that has not changed gives its rows in the same order again."""

    def __init__(self, credentials: Credentials, connection: str | None) -> None:
        self.credentials, self.connection = credentials, connection
        self.secrets: list[str | None] = [credentials.login, credentials.password, *secrets_in(credentials.extra)]

    @contextmanager
    def connect(self, doing: str, check: str = "the table's name") -> Iterator[Any]:
        """The driver's own connection, for `doing` something such as "read sends".

        Any error of the driver's becomes an OSError if another try may succeed, and otherwise an InputError.
        """
        try:
            with self.open() as db:
                yield db
        except (*self.errors(), pa.ArrowException, OSError) as error:
            if is_full_disk(error):
                raise
            problem = self.problem(error)
            if self.is_outage(error):
                raise OSError(
                    f"Cannot {doing} just now: {problem}. The server is down or busy, so try again later."
                ) from None
            raise InputError(f"Cannot {doing}: {problem}. Check {check}, and {self.advice}.") from None

    def unusable(self, problem: str) -> InputError:
        return InputError(f"The {self.name} connection '{self.connection}' {problem}")

    def problem(self, error: Exception) -> str:
        """Drivers put the cause on a second line, below a heading such as "SQL compilation error"."""
        in_one_line = Exception(" ".join(str(error).split()))
        return without_secrets(in_one_line, (" ".join(each.split()) for each in self.secrets if each))[:LONGEST_PROBLEM]

    @abstractmethod
    def open(self) -> AbstractContextManager[Any]: ...

    @abstractmethod
    def errors(self) -> tuple[type[Exception], ...]: ...

    @abstractmethod
    def is_outage(self, error: Exception) -> bool: ...

    @abstractmethod
    def columns(self, db: Any, rows: str) -> list[ServerColumn]:
        """Of `rows`, a table or subquery with its alias. Refuses anything that is not one SELECT."""

    @abstractmethod
    def batches(self, db: Any, select: str) -> Generator[pa.RecordBatch | pa.Table]:
        """The result, a little at a time."""


def secrets_in(extra: dict[str, Any]) -> list[str]:
    found = [value for key, value in extra.items() if isinstance(value, str) and SECRET_EXTRAS.search(key)]
    return found + [secret for value in extra.values() if isinstance(value, dict) for secret in secrets_in(value)]


def extras_of(credentials: Credentials, prefix: str) -> dict[str, Any]:
    """Those that are filled in. Airflow 2's forms put a `prefix` before each name, which providers still accept."""
    filled = {key: value for key, value in credentials.extra.items() if value not in (None, "")}
    return {key.removeprefix(prefix): value for key, value in filled.items()} | filled


def is_set(flag: object) -> bool:
    """A URI gives every extra as text."""
    return str(flag).lower() in ("true", "1")
