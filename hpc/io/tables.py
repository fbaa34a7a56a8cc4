"""The one reader of users' tables, and a writer whose text stays text in a spreadsheet.

A table as people save it reads as the clean one does, or stops with a message that names the
cause and the key of `Format` that settles it.
"""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hpc.io import dates, margins, spelling
from hpc.io.atomic import replacing
from hpc.io.cells import SAMPLE_ROWS, Grid, read_cells
from hpc.io.format import Format
from hpc.io.spelling import is_missing, plain_name
from hpc.runtime.errors import InputError

__all__ = ["Format", "Table", "read_table", "write_table"]
_Values = TypeVar("_Values")
_NAMELESS = r"Unnamed: \d+"
"""What pandas calls an index column that it has read and written again."""


@dataclass(frozen=True)
class Table:
    """Cells under their columns' names, which match whatever their case or padding."""

    path: Path
    format: Format
    cells: pd.DataFrame
    """Text, indexed by the file's row numbers."""
    names: tuple[str, ...]
    """Without a header, "1", "2" and so on."""
    has_header: bool
    decimal: str | None
    dropped: dict[str, int] = field(default_factory=dict)
    """How many rows were left out, by the reason."""

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, name: str) -> bool:
        return plain_name(name) in map(plain_name, self.names)

    def text(self, name: str) -> list[str]:
        """A column as it was typed, without padding."""
        return list(self._column(name))

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column of numbers, with NaN where one is missing."""

        def convert(cells: pd.Series) -> NDArray[np.float64]:
            values = spelling.to_numbers(cells, self.decimal)
            if self.format.missing is None:
                spelling.check_no_marks(cells, values)
            return values

        return self._convert(name, convert)

    def dates(self, name: str) -> NDArray[np.datetime64]:
        """A column of dates and times, with NaT where one is missing.

        Times of day take their days from a column named date, and that one its times from time.
        """
        if plain_name(name) in ("date", "time") and self.has_split_dates:
            day, clock = self._column("date"), self._column("time")
            joined = (day.str.removesuffix(" 00:00:00") + " " + clock).mask(
                is_missing(day) | is_missing(clock), ""
            )
            return self._convert(name, lambda _: dates.to_dates(joined, self.format.date_order))
        return self._convert(name, lambda cells: dates.to_dates(cells, self.format.date_order))

    @property
    def has_split_dates(self) -> bool:
        """Whether it has days under date, and times of day under time."""
        if not ("date" in self and "time" in self):
            return False
        return bool(self._sample("time").str.fullmatch(dates.CLOCK).all())

    def is_numeric(self, name: str) -> bool:
        """Whether most of a column's filled cells are numbers."""
        return spelling.mostly_numbers(self._sample(name))

    def is_dated(self, name: str) -> bool:
        """Whether a column of times holds dates, also ones like 20240131, and not numbers."""
        return not self.is_numeric(name) or dates.are_digit_dates(self._column(name))

    def is_words(self, name: str) -> bool:
        """Whether a column holds text and not a single number, as one of remarks does."""
        cells = self._sample(name)
        return bool(len(cells) and cells.str.match(r"[^\W\d]").all()) and not self.is_numeric(name)

    def first_of(self, *patterns: str) -> str:
        """The first column whose name holds one of these patterns, or else the very first."""
        wanted = re.compile("|".join(patterns))
        return next((name for name in self.names if wanted.search(plain_name(name))), self.names[0])

    def complete(self, *names: str) -> "Table":
        """Without the rows that lack a value in any of these columns."""
        gaps = np.array([is_missing(self._column(name)) for name in names])
        if gaps.any(0).all():
            empty = [name for name, each in zip(names, gaps, strict=True) if each.all()] or names
            raise InputError(f"{self.path} has no row with a value in {' and '.join(empty)}.")
        return self._without(gaps.any(0), "with a missing value")

    def report(self) -> str | None:
        """A line on the rows that were left out, if any were."""
        counts = [f"{n} row{'s' * (n > 1)} {reason}" for reason, n in self.dropped.items()]
        return f"{self.path}: left out {', '.join(counts)}." if counts else None

    def _without(self, rows: Any, reason: str) -> "Table":
        if not rows.any():
            return self
        dropped = self.dropped | {reason: self.dropped.get(reason, 0) + int(rows.sum())}
        return replace(self, cells=self.cells[~rows], dropped=dropped)

    def _without_last(self, count: int, reason: str) -> "Table":
        return self._without(np.arange(len(self)) >= len(self) - count, reason)

    def _sample(self, name: str) -> pd.Series:
        """Some filled cells, since the first rows may all be empty."""
        cells = self._column(name)
        return cells[~is_missing(cells)].head(SAMPLE_ROWS)

    def _column(self, name: str) -> pd.Series:
        found = [
            place for place, each in enumerate(self.names) if plain_name(each) == plain_name(name)
        ]
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name}. Rename them.")
        if not found:
            raise InputError(
                f"{self.path} has no column {name}, only {', '.join(self.names):.300}. If those "
                "are not its columns, set format.header_row or format.separator."
            )
        return self.cells.iloc[:, found[0]]

    def _convert(self, name: str, convert: Callable[[pd.Series], _Values]) -> _Values:
        cells = self._column(name)
        try:
            return convert(cells)
        except spelling.SpellingError as error:
            place = f"{self.path}, row {error.row}, column {name}"
            raise InputError(f"{place}: {cells[error.row]!r:.60} {error}.") from None


def read_table(path: Path, format: Format | None = None, expected: Iterable[str] = ()) -> Table:
    """Read a CSV, text, gzip or xlsx file. Names that are `expected` help to find its header."""
    format = format or Format()
    grid = read_cells(path, format)
    if grid.cells.empty:
        raise InputError(f"{path} is empty.")
    if format.header_row is None:
        header, first = margins.find_header(
            grid.cells.head(SAMPLE_ROWS), {*map(plain_name, expected)}
        )
    else:
        header, first = format.header_row, format.header_row + 1
    if header and header not in grid.cells.index:
        raise InputError(f"{path}: row {header} is empty; see format.header_row.")
    table = _below_header(path, format, grid, header, first)
    if not len(table):
        raise InputError(f"{path} has no rows of data.")
    table = table._without_last(margins.count_notes(table.cells), "of notes")
    table = table._without_last(margins.count_totals(table.cells, table.decimal), "of totals")
    _check_rows_are_whole(table, grid)
    if format.missing:
        marked = table.cells.apply(spelling.is_marked, args=(format.missing, table.decimal))
        table = replace(table, cells=table.cells.mask(marked, ""))
    return table


def write_table(path: Path, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: object) -> object:
        risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if risky else value

    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(cell, row) for row in itertools.chain([names], rows))


def _below_header(path: Path, format: Format, grid: Grid, header: int, first: int) -> Table:
    """The named columns from a row on, without comments and repeats of the header."""
    body = grid.cells.loc[first:]
    remarks = body.iloc[:, 0].str.match(margins.REMARK)
    if header:
        titles = grid.cells.loc[header].str.lstrip("# ")
        _check_no_stray_cells(path, body[~remarks], titles)
        used = (titles != "") & ~titles.str.fullmatch(_NAMELESS)
        names = tuple(titles[used])
    else:
        used = (body[~remarks] != "").any()
        names = tuple(str(place + 1) for place in range(used.sum()))
    cells = body.loc[:, used]
    mark = format.decimal or spelling.decimal_mark(cells.to_numpy().T.flat, grid.separator != ";")
    table = Table(path, format, cells, names, bool(header), mark)
    if above := len(grid.cells) - len(body) - bool(header):
        table.dropped["above the data"] = above
    table = table._without(remarks, "of comment")
    if header:
        again = (table.cells == grid.cells.loc[header, used]).all(axis=1)
        table = table._without(again, "repeating the header")
    return table


def _check_rows_are_whole(table: Table, grid: Grid) -> None:
    last = table.cells.index[-1]
    if grid.is_cut and last == grid.cells.index[-1] and (table.cells.loc[last] != "").sum() > 1:
        raise InputError(
            f"{table.path}, row {last}: the file ends within this row. Was it cut off? If not, "
            "end the line."
        )
    if grid.separator == " " and len(short := table.cells.index[table.cells.iloc[:, -1] == ""]):
        raise InputError(
            f"{table.path}, row {short[0]}: there are fewer cells than columns, and spaces do not "
            "show which is missing. Write NA for a gap, and quote names that hold a space."
        )
    # Where many rows end early, that is their writer's way to leave the last cells empty.
    widths = grid.widths[table.cells.index]
    short = widths.index[(widths > 1) & (widths <= table.cells.columns[-1])]
    is_rare = 0 < len(short) <= max(1, len(table) // 20) and len(table) > 2
    if grid.separator and is_rare and spelling.mostly_numbers(table.cells.iloc[:SAMPLE_ROWS, -1]):
        raise InputError(
            f"{table.path}, row {short[0]}: there are fewer cells than in the other rows, so its "
            "values may have shifted. Give each missing value its separator."
        )


def _check_no_stray_cells(path: Path, body: pd.DataFrame, names: pd.Series) -> None:
    """Cells beyond the last name mean that a row was cut in the wrong places."""
    beyond = body.loc[:, names.index > names.index[names != ""].max()]
    if len(stray := body.index[(beyond != "").any(axis=1)]):
        raise InputError(
            f"{path}, row {stray[0]}: there are more cells than column names. Quote text that "
            "holds the separator, or set format.separator or format.header_row."
        )
