"""A random sample of each file, read as a run would read it."""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import get_args

import pandas as pd

from liftline.pipelines.config.reading import Encoding, Source
from liftline.pipelines.database import Connection
from liftline.pipelines.errors import InputError
from liftline.pipelines.init import names
from liftline.pipelines.init.draft import Setting, fill_in, guess
from liftline.pipelines.sources import casts
from liftline.pipelines.sources.kinds import LOOKS_LIKE_DATE
from liftline.pipelines.sources.loading import Field, OpenSource, explained
from liftline.pipelines.sources.opening import Column, SourceFile, open_file

MAX_ROWS, MAX_CELLS = 100_000, 2_000_000
VALUES_TRIED = 500
DAY_OR_MONTH_FIRST = [
    f"{first}{mark}{second}{mark}{year}{clock}"
    for mark in "/.-"
    for year in ("%y", "%Y")
    for clock in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
    for first, second in (("%d", "%m"), ("%m", "%d"))
]


@dataclass(eq=False)
class Sample:
    """Of one file, or of several that are parts of one source."""

    con: Connection
    files: list[SourceFile]
    source: Source
    settings: dict[str, Setting] = field(default_factory=dict)
    """How to read it, where that is not the default."""
    share: float = 1
    text: pd.DataFrame = field(default_factory=pd.DataFrame)
    """In lower case, as labels are compared."""
    spelt: pd.DataFrame = field(default_factory=pd.DataFrame)
    numbers: dict[str, pd.Series] = field(default_factory=dict)
    """The columns that hold only numbers, or yes and no."""
    times: dict[str, pd.Series] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """Its folder's, if the files are named only by dates or numbers."""
        path = self.files[0].path
        return path.parent.name if all(map(names.PART.is_all_of, names.words(_stem(path)))) else _stem(path)

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.files[0].columns.values()]

    @cached_property
    def levels(self) -> pd.Series:
        return self.text.nunique()

    def is_filled(self, column: str) -> bool:
        return bool(self.text[column].notna().mean() > 0.9)

    def is_unique(self, column: str) -> bool:
        """A few rows may have been delivered twice."""
        return bool(self.levels[column] >= (1 - 0.02 * self.share) * len(self.text))

    def labels(self, column: str) -> list[str]:
        """Commonest first, in one spelling each."""
        groups = self.spelt[column].groupby(self.text[column]).agg(["min", "size"])
        return list(groups.sort_values("size", ascending=False, kind="stable")["min"])

    def rows_of(self, column: str, ids: pd.Series) -> "Sample":
        """The rows of these people. Two random samples of large files would have few in common."""
        if self.share == 1:
            return self
        self.con.register("wanted_ids", pd.DataFrame({"id": ids.dropna().unique()}))
        rows = Sample(self.con, self.files, self.source, self.settings)

        def of_wanted(file: SourceFile) -> str:
            return f"where {casts.folded_label(file.column(column, 'id'), self.source)} in (from wanted_ids)"

        rows.read([of_wanted(file) for file in self.files])
        return rows

    def read(self, clauses: Sequence[str]) -> None:
        """`clauses` choose the rows of each file."""
        fields = {f"v{number}": Field(name, "a part", casts.label) for number, name in enumerate(self.columns)}
        opened = OpenSource(self.con, Path(), "file", self.source, fields)
        opened.files = [
            replace(file, scan=f"(from {file.scan} {clause})") for file, clause in zip(self.files, clauses, strict=True)
        ]
        self.con.execute("drop table if exists sample")
        opened.load("sample", may_be_empty=True)
        self.spelt = self.con.execute("from sample").df().set_axis(self.columns, axis=1).astype("str")
        self.text = self.spelt.apply(lambda values: values.str.lower()) if len(self.spelt) else self.spelt
        if not self.settings.keys() & {"decimal", "time_format"}:
            self._find_spellings()
        for name in self.columns:
            if (numbers := self._cast(name, casts.outcome, self.source)) is not None:
                self.numbers[name] = numbers.astype(float)
            # A number is a time only if its column's name says so.
            if (numbers is None or name in names.TIME) and (times := self._times(name, self.source)) is not None:
                self.times[name] = times

    def _times(self, name: str, source: Source) -> pd.Series | None:
        return self._cast(name, casts.time, source)

    def _cast(self, name: str, cast: casts.Cast, source: Source) -> pd.Series | None:
        """None if the reader would refuse the column, or finds nothing in it."""
        values = pd.DataFrame({"value": self.spelt[name].dropna().unique()}, dtype="str")
        if values.empty:
            return None
        self.con.register("tried", values)
        query = f"select value, {cast(Column(name, casts.present('value')), source)} as read from tried"
        try:
            with explained(Path()):
                read = self.con.execute(query).df().set_index("value")["read"]
        except InputError:
            return None
        return self.spelt[name].map(read) if read.notna().any() else None

    def _find_spellings(self) -> None:
        """Settles `decimal` and `time_format`, or leaves them for the user where the values allow two readings."""
        for name in self.columns:
            values = self.spelt[name].dropna().head(VALUES_TRIED)
            if values.str.fullmatch(r"-?\d+,\d+").any() and "decimal" not in self.settings:
                commas = self.source.model_copy(update={"decimal": ","})
                if self._cast(name, casts.number, commas) is not None:
                    if values.str.contains(r",(?:\d{1,2}|\d{4,})$|^-?0,").any():
                        self.source, self.settings["decimal"] = commas, guess(",", "{} has decimal commas", name)
                    else:
                        self.settings["decimal"] = fill_in('"," if the commas in {} mark decimals', name)
            looks_dated = values.str.fullmatch(LOOKS_LIKE_DATE.strip("'")).mean() > 0.5 if len(values) else False
            if looks_dated and self._times(name, self.source) is None and not self.source.time_format:
                self._find_time_format(name, values.iloc[0])

    def _find_time_format(self, name: str, example: str) -> None:
        tried = (self.source.model_copy(update={"time_format": layout}) for layout in DAY_OR_MONTH_FIRST)
        fitting = [source for source in tried if self._times(name, source) is not None][:2]
        layouts = [str(source.time_format) for source in fitting]
        if len({layout[:2] for layout in layouts}) == 1:
            self.settings["time_format"] = guess(layouts[0], "fits all of {}", name)
        else:
            offer = layouts or ["%d/%m/%Y %H:%M"]
            self.settings["time_format"] = fill_in("the layout of {} in {}, such as {}", example, name, offer)
        # Either reading will do for telling what the column is for.
        self.source = fitting[0] if fitting else self.source


def read_samples(con: Connection, paths: Sequence[Path]) -> Iterator[Sample]:
    groups: dict[tuple[Encoding, object], list[SourceFile]] = {}
    rows = {}
    for path in paths:
        file, encoding, rows[path] = _open(con, path)
        # Orders and refunds, or a holdout and opt-outs, may well have the same columns.
        stem = _stem(path)
        kind = (frozenset(file.columns), names.EVENT_NAME.find(stem), stem in names.OPT_OUT_FILE)
        groups.setdefault((encoding, kind), []).append(file)
    # With one thread, the same files give the same sample.
    con.execute("set threads = 1")
    for (encoding, _), files in groups.items():
        sample = Sample(con, files, Source(path=str(files[0].path), encoding=encoding))
        if encoding != "utf-8":
            sample.settings["encoding"] = guess(encoding, "the file is not UTF-8")
        size = sum(rows[file.path] for file in files)
        sample.share = min(1, min(MAX_ROWS, MAX_CELLS / len(sample.columns)) / max(size, 1))
        drawn = f"using sample {100 * sample.share:.8f}% (bernoulli, 0)" if sample.share < 1 else ""
        sample.read([drawn] * len(files))
        yield sample


def path_setting(sample: Sample, home: Path) -> Setting:
    """A path from `home`, or a pattern that matches these parts and no other file."""
    parts = sorted(os.path.relpath(file.path, home) for file in sample.files)
    if len(parts) == 1:
        return Setting(parts[0])
    start = _common_start(parts)
    end = _common_start([part[len(start) :][::-1] for part in parts])[::-1]
    # Next week's part may not share the leading digits of these.
    stem, ending = start.rstrip("0123456789-"), end.lstrip("0123456789-")
    initials = "".join(sorted({part[len(start) : len(start) + 1] for part in parts}))
    for before, middle, after in (
        (stem, "*", ending),
        (stem, "*/*", ending),
        (start, "*", end),
        (start, f"[{initials}]*", end),
        (start, f"[{initials}]", end),
    ):
        pattern = glob.escape(before) + middle + glob.escape(after)
        if sorted(glob.glob(pattern, root_dir=home)) == parts:  # noqa: PTH207
            return Setting(pattern)
    return fill_in("no pattern matches only {}. Move them to a folder, and write folder/*", parts)


def _common_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 (letter by letter is what a pattern needs)


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def _open(con: Connection, path: Path) -> tuple[SourceFile, Encoding, int]:
    """The file, the first encoding that reads it, and its number of rows."""
    refusals = []
    for encoding in get_args(Encoding):
        try:
            file = open_file(con, path, Source(path=str(path), encoding=encoding), [])
            with explained(path):
                return file, encoding, file.count_rows(con)
        except InputError as refusal:
            refusals.append(refusal)
            if "'encoding'" not in str(refusal):
                break
    raise refusals[0]
