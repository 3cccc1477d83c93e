"""A random sample of each file, read as a run would read it."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import get_args

import pandas as pd

from liftline.pipelines.config.reading import Encoding, Source
from liftline.pipelines.core.database import Connection
from liftline.pipelines.errors import InputError
from liftline.pipelines.readers import casts
from liftline.pipelines.readers.columns import Column, Style
from liftline.pipelines.readers.dates import DAY_AND_MONTH
from liftline.pipelines.readers.loading import Field, OpenSource
from liftline.pipelines.readers.locations import Located, files_in
from liftline.pipelines.readers.opening import DATABASES, WORKBOOKS, SourceFile, open_file
from liftline.pipelines.readers.partitions import partitions_of
from liftline.pipelines.readers.refusals import explained, readable
from liftline.pipelines.readers.styles import distinct_values, survey
from liftline.pipelines.readers.tables import duckdb_tables
from liftline.pipelines.readers.where import is_kept
from liftline.pipelines.readers.workbooks import filled_sheets
from liftline.pipelines.tools.init import names
from liftline.pipelines.tools.init.draft import Setting, fill_in, guess

MAX_ROWS, MAX_CELLS = 100_000, 2_000_000
# Latin-1 fits any bytes, so it comes last.
ENCODINGS = sorted(get_args(Encoding), key=lambda encoding: encoding == "latin-1")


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
    kept: dict[str, list[str]] = field(default_factory=dict)
    """If it is of only some rows: the labels that they have, by column."""

    @property
    def name(self) -> str:
        """Its sheet's or table's. Or its folder's, if the files are named only by dates or numbers."""
        if part := self.source.sheet or self.source.table:
            return part
        return _name(self.files[0].path)

    @property
    def paths(self) -> list[Path]:
        return [Path(self.source.path)] if self.source.table else [file.path for file in self.files]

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

    def is_binary(self, column: str) -> bool:
        return column in self.numbers and set(self.numbers[column].dropna().unique()) == {0, 1}

    def holds(self, column: str, labels: list[str]) -> pd.Series:
        return self.text[column].isin([label.lower() for label in labels])

    def labels(self, column: str) -> list[str]:
        """Commonest first, in one spelling each."""
        sizes = self.spelt[column].value_counts().sort_index()
        groups = sizes.reset_index(name="size").set_axis(["label", "size"], axis=1).groupby(sizes.index.str.lower())
        return list(
            groups.agg({"label": "min", "size": "sum"}).sort_values("size", ascending=False, kind="stable").label
        )

    def only(self, column: str, labels: list[str]) -> Sample:
        """The rows with these labels, drawn afresh so that a small campaign in a large log has enough."""
        rows = Sample(self.con, self.files, self.source, self.settings, kept=self.kept | {column: labels})
        rows.draw(self.holds(column, labels).sum() / self.share)
        return rows

    def draw(self, size: float) -> None:
        """Reads a random sample of its `size` rows."""
        self.share = min(1, min(MAX_ROWS, MAX_CELLS / len(self.columns)) / max(size, 1))
        drawn = f"using sample {100 * self.share:.8f}% (bernoulli, 0)" if self.share < 1 else ""
        self.read([drawn] * len(self.files))

    def rows_of(self, column: str, ids: pd.Series) -> Sample:
        """The rows of these people. Two random samples of large files would have few in common."""
        if self.share == 1:
            return self
        self.con.register("wanted_ids", pd.DataFrame({"id": ids.dropna().unique()}))
        rows = Sample(self.con, self.files, self.source, self.settings, kept=self.kept)

        def of_wanted(file: SourceFile) -> str:
            return f"where {casts.folded_label(file.column(column, 'id'), self.source)} in (from wanted_ids)"

        rows.read([of_wanted(file) for file in self.files])
        return rows

    def read(self, clauses: Sequence[str]) -> None:
        """`clauses` choose the rows of each file."""
        fields = {f"v{number}": Field(name, "a part", casts.label) for number, name in enumerate(self.columns)}
        opened = OpenSource(self.con, Path(), "file", self.source, {})
        opened.fields = fields
        filtered = self.source.model_copy(update={"where": self.kept})
        opened.files = [
            replace(file, scan=f"(from (from {file.scan} where {is_kept(file, filtered)}) {clause})")
            for file, clause in zip(self.files, clauses, strict=True)
        ]
        self.con.execute("drop table if exists sample")
        opened.load("sample", may_be_empty=True)
        self.spelt = self.con.execute("from sample").df().set_axis(self.columns, axis=1).astype("str")
        self.text = self.spelt.apply(lambda values: values.str.lower()) if len(self.spelt) else self.spelt
        columns = {name: Column(name, key) for key, name in zip(fields, self.columns, strict=True)}
        styles = survey(self.con, distinct_values("sample", columns))
        for name in self.columns:
            self._read_column(Column(name, "value", style=styles.get(name, Style())))

    def _read_column(self, column: Column) -> None:
        """Where the values allow two readings, either will do to tell what they are for, and the user must choose."""
        name, known = column.name, self.spelt[column.name].dropna()
        if known.empty:
            return
        numbers, example = self._cast(column, casts.outcome), known.iloc[0]
        if numbers is None and known.head(1000).str.fullmatch(r"-?[\d.,]+").all():
            numbers = self._cast(replace(column, style=Style(decimal=",")), casts.number)
            if numbers is not None:
                self.settings["decimal"] = fill_in('the decimal mark of {}, "." or ","', name)
        if numbers is not None:
            self.numbers[name] = numbers.astype(float)
        # A number is a time only if its column's name says so.
        if (numbers is not None and name not in names.TIME) or not re.search(r"\d", example):
            return
        times = self._cast(column, casts.time)
        if times is None and re.match(DAY_AND_MONTH, example):
            times = self._cast(replace(column, style=Style(day_first=True)), casts.time)
            layouts = ["%d/%m/%Y", "%m/%d/%Y %H:%M"]
            self.settings["time_format"] = fill_in("the layout of {} in {}, such as {}", example, name, layouts)
        if times is not None:
            self.times[name] = times

    def _cast(self, column: Column, cast: casts.Cast) -> pd.Series | None:
        """None if the reader would refuse the column, or finds nothing in it."""
        self.con.register("tried", pd.DataFrame({"value": self.spelt[column.name].dropna().unique()}, dtype="str"))
        try:
            with explained(Path()):
                read = self.con.execute(f"select value, {cast(column, self.source)} as read from tried").df()
        except InputError:
            return None
        return self.spelt[column.name].map(read.set_index("value")["read"]) if read["read"].notna().any() else None


def read_samples(con: Connection, paths: Sequence[Path]) -> Iterator[Sample]:
    groups: dict[object, tuple[Source, list[SourceFile]]] = {}
    rows, depth = {}, len(Path(os.path.commonpath(paths)).parts)
    for part in (part for path in paths for part in _parts(con, path)):
        file, source, count = _open(con, part, depth)
        rows[file] = count
        groups.setdefault(_kind(file, source), (source, []))[1].append(file)
    # With one thread, the same files give the same sample.
    con.execute("set threads = 1")
    for source, files in groups.values():
        settings = {key: Setting(part) for key in ("sheet", "table") if (part := getattr(source, key))}
        if source.encoding != "utf-8":
            settings["encoding"] = guess(source.encoding, "the file is not UTF-8")
        sample = Sample(con, files, source, settings)
        sample.draw(sum(rows[file] for file in files))
        _require_header(sample)
        yield sample


def _require_header(sample: Sample) -> None:
    """Or the first person of a bare list of opt-outs would become its column's name, and be contacted."""

    def shape(text: str) -> str:
        return "@" if "@" in text else re.sub(r"(?i)[\da-f]+", "0", text)

    first = sample.columns[0]
    if re.search(r"[\d@]", first) and shape(first) in map(shape, sample.spelt[first].dropna().head(100)):
        raise InputError(
            f"{sample.files[0].path} starts with '{first}', which looks like data. Add a line that names the columns."
        )


def _parts(con: Connection, path: Path) -> list[Source]:
    """Each table of a database, and each of a workbook's several sheets, counts as a file."""
    whole, suffix = Source(path=str(path)), path.suffix.lower()
    with readable(path):
        tables = duckdb_tables(con, path) if suffix in DATABASES else []
        sheets = filled_sheets(path, path) if suffix in WORKBOOKS else []
    parts = [{"table": name} for name in tables] + [{"sheet": name} for name in sheets if len(sheets) > 1]
    return [whole.model_copy(update=part) for part in parts] or [whole]


def _kind(file: SourceFile, source: Source) -> object:
    """What the parts of one source have in common."""
    if source.table:
        return file.path
    stem = _name(file.path)
    untimed = [column.name for column in file.columns.values() if column.name not in names.TIME]
    has_arm = any(words.among(untimed) for words in (names.ARM, names.MESSAGE, names.GROUP))
    # Orders and refunds, or sends, a holdout and opt-outs, may well have the same columns.
    by_name = (names.EVENT_NAME.find(stem), stem in names.OPT_OUT_FILE, stem in names.CONTROL and not has_arm)
    return source.encoding, source.sheet, frozenset(file.columns), by_name


def path_setting(sample: Sample, home: Path) -> Setting:
    """A path from `home`, or a pattern that matches these parts and no other file."""
    parts = sorted(os.path.relpath(path, home) for path in sample.paths)
    folder = next(each for each in sample.paths[0].parents if not _is_partition(each))
    if _is_partition(sample.paths[0].parent) and files_in(folder) == sorted(sample.paths):
        return Setting(os.path.relpath(folder, home))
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
        (start[: start.rfind("/") + 1], "**/*", Path(parts[0]).suffix),
        (start, "*", end),
        (start, f"[{initials}]*", end),
        (start, f"[{initials}]", end),
    ):
        pattern = glob.escape(before) + middle + glob.escape(after)
        if _matches(pattern, home) == parts:
            return Setting(pattern)
    return fill_in("no pattern matches only {}. Move them to a folder, and write folder/*", parts)


def _matches(pattern: str, home: Path) -> list[str]:
    return sorted(glob.glob(pattern, root_dir=home, recursive=True))  # noqa: PTH207


def _is_partition(folder: Path) -> bool:
    """As Hive names them: variant=control."""
    return "=" in folder.name


def _name(path: Path) -> str:
    """The file's, or that of the nearest folder that is named by more than a date, a number or a partition."""
    if not _is_partition(path.parent) and not _is_numbered(_stem(path)):
        return _stem(path)
    named = (folder.name for folder in path.parents if not _is_partition(folder) and not _is_numbered(folder.name))
    return next(named, _stem(path))


def _is_numbered(name: str) -> bool:
    return name.startswith("part-") or all(map(names.PART.is_all_of, names.words(name)))


def _common_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 (letter by letter is what a pattern needs)


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def _open(con: Connection, part: Source, depth: int) -> tuple[SourceFile, Source, int]:
    """The file, `part` with the first encoding that reads it, and its number of rows.

    Partition folders below the first `depth` are columns.
    """
    path, refusals = Path(part.path), []
    for encoding in ENCODINGS:
        source = part.model_copy(update={"encoding": encoding})
        try:
            file = open_file(con, Located(path, path, partitions=partitions_of(path, depth)), source, [])
            with explained(path):
                return file, source, file.count_rows(con)
        except InputError as refusal:
            refusals.append(refusal)
            if "'encoding'" not in str(refusal):
                break
    raise refusals[0]
