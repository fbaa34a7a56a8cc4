"""The one reader of users' tables, and a writer whose text stays text in a spreadsheet.

A table as people save it reads as the clean one does, or stops with a message that names the
cause and the key of `Format` that settles it.
"""

import csv
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hpc.io import spelling
from hpc.io.atomic import replacing
from hpc.io.cells import SAMPLE_ROWS, read_cells
from hpc.io.format import Format
from hpc.runtime.errors import InputError

__all__ = ["Format", "Table", "read_table", "write_table"]
_Values = TypeVar("_Values")
_REMARK = r"#(?![A-Z/0]+[!?]$|N/A$)"
"""A comment, and not a spreadsheet's error such as #DIV/0!."""
_TOTALS = ("total", "totals", "sum", "grand total")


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
        return _plain(name) in map(_plain, self.names)

    def text(self, name: str) -> list[str]:
        """A column as it was typed, without padding."""
        return list(self._column(name))

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column of numbers, with NaN where one is missing."""
        return self._convert(name, lambda cells: spelling.to_numbers(cells, self.decimal))

    def dates(self, name: str) -> NDArray[np.datetime64]:
        """A column of dates and times, with NaT where one is missing."""
        return self._convert(name, lambda cells: spelling.to_dates(cells, self.format.date_order))

    def is_numeric(self, name: str) -> bool:
        """Whether most of a column's filled cells are numbers."""
        cells = self._column(name)  # Its first rows may all be empty.
        return _mostly_numbers(cells[~cells.str.lower().isin(spelling.MISSING)].head(SAMPLE_ROWS))

    def complete(self, *names: str) -> "Table":
        """Without the rows that lack a value in any of these columns."""
        gaps = np.any([self._column(name).str.lower().isin(spelling.MISSING) for name in names], 0)
        if gaps.all():
            raise InputError(f"{self.path} has no row with a value in {' and '.join(names)}.")
        return self._without(gaps, "with a missing value")

    def report(self) -> str | None:
        """A line on the rows that were left out, if any were."""
        counts = [f"{n} row{'s' * (n > 1)} {reason}" for reason, n in self.dropped.items()]
        return f"{self.path}: left out {', '.join(counts)}." if counts else None

    def _without(self, rows: Any, reason: str) -> "Table":
        if not rows.any():
            return self
        dropped = self.dropped | {reason: self.dropped.get(reason, 0) + int(rows.sum())}
        return replace(self, cells=self.cells[~rows], dropped=dropped)

    def _column(self, name: str) -> pd.Series:
        found = [place for place, each in enumerate(self.names) if _plain(each) == _plain(name)]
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
    cells, separator = read_cells(path, format)
    if cells.size:  # A table that was pasted from a web page may still have its fences.
        cells = cells[(cells != "").any(axis=1) & ~cells.iloc[:, 0].str.startswith("```")]
    if cells.empty:
        raise InputError(f"{path} is empty.")
    header, first = _find_header(cells.head(SAMPLE_ROWS), format, set(map(_plain, expected)))
    if header and header not in cells.index:
        raise InputError(f"{path}: row {header} is empty; see format.header_row.")
    body = cells.loc[first:]
    names = (
        cells.loc[header].str.lstrip("# ")
        if header
        else (cells.columns + 1).astype(str).to_series(cells.columns)
    )
    remarks = body.iloc[:, 0].str.match(_REMARK)
    if header:
        _check_no_stray_cells(path, body[~remarks], names)
    used = (names != "") if header else (body[~remarks] != "").any()
    mark = format.decimal or spelling.decimal_mark(itertools.chain(*body.loc[:, used].to_numpy().T))
    if (
        mark is None
        and separator != ";"
        and not body.apply(lambda c: c.str.contains(",")).any(axis=None)
    ):
        mark = "."
    kept = tuple(names[used]) if header else tuple(str(n + 1) for n in range(used.sum()))
    table = Table(path, format, body.loc[:, used], kept, bool(header), mark)
    if above := len(cells) - len(body) - bool(header):
        table.dropped["above the data"] = above
    table = table._without(remarks, "of comment")
    if header:
        again = (table.cells == cells.loc[header, used]).all(axis=1)
        table = table._without(again, "repeating the header")
    if not len(table):
        raise InputError(f"{path} has no rows of data.")
    is_total = table.cells.iloc[-1].str.lower().str.rstrip(":").isin(_TOTALS).any()
    return table._without((table.cells.index == table.cells.index[-1]) & is_total, "of totals")


def write_table(path: Path, names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: object) -> object:
        risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if risky else value

    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(cell, row) for row in itertools.chain([names], rows))


def _find_header(sample: pd.DataFrame, format: Format, expected: set[str]) -> tuple[int, int]:
    """The numbers of the header's row (0 if there is none) and of the first row of data."""
    if format.header_row is not None:
        return format.header_row, format.header_row + 1
    filled = (sample != "").sum(axis=1)
    is_wide = filled * 2 > filled.tail(max(1, len(filled) // 2)).median()
    numeric = sample.loc[:, sample.tail(max(1, len(sample) // 2)).apply(_mostly_numbers)]
    is_number = numeric.map(lambda cell: bool(spelling.possible_marks(cell)))
    is_gap = numeric.map(lambda cell: cell.lower() in spelling.MISSING)
    is_data = is_number.any(axis=1) & is_wide & ~sample.iloc[:, 0].str.match(_REMARK)
    matches = sample.map(lambda cell: _plain(cell.lstrip("# ")) in expected).sum(axis=1)
    if not is_data.any():
        header = (matches if matches.any() else is_wide).idxmax()
        return header, header + 1
    first = is_data.idxmax()
    wordy = ~(is_number | is_gap).all(axis=1)
    above = sample.index[(sample.index < first) & wordy & is_wide]
    if matches.any():
        header = matches.idxmax()
    elif len(above):
        # Under the names there may be a row of units; a lone column's title looks like its name.
        is_dirty = any(c.isdigit() or c == "!" for c in "".join(numeric.loc[above[-1]]))
        has_units = len(above) > 1 and (
            filled[above[-2]] >= max(2, filled[above[-1]]) or (is_dirty and sample.shape[1] == 1)
        )
        header = above[-2] if has_units and above[-2] + 1 == above[-1] else above[-1]
    elif wordy[first]:
        header = first
    else:
        return 0, first
    below = sample.loc[header + 1 : header + 1].to_numpy().ravel()
    is_dashes = "-" in below and set(below) <= {"", "-"}
    has_units = is_dashes or (header + 1 in above and filled[header] > 1)
    return header, header + 1 + has_units


def _check_no_stray_cells(path: Path, body: pd.DataFrame, names: pd.Series) -> None:
    """Cells beyond the last name mean that a row was cut in the wrong places."""
    beyond = body.loc[:, names.index > names.index[names != ""].max()]
    if len(stray := body.index[(beyond != "").any(axis=1)]):
        raise InputError(
            f"{path}, row {stray[0]}: there are more cells than column names. Quote text that "
            "holds the separator, or set format.separator or format.header_row."
        )


def _mostly_numbers(cells: pd.Series) -> bool:
    filled = [cell for cell in cells if cell.lower() not in spelling.MISSING]
    return 2 * sum(bool(spelling.possible_marks(cell)) for cell in filled) >= max(len(filled), 1)


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())
