"""Numbers and dates as people and spreadsheets spell them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MISSING = frozenset(
    ("", "na", "n/a", "n.a.", "nan", "null", "none", "-", "--", "\N{EN DASH}", "?", ".", "#n/a")
)
_TIDY = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
    | dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}", " ")
)
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eEdD][-+]?\d+)?|[-+]?[iI]nf"
    )
    for mark, other in (".,", ",.")
}
_PLAIN = {
    mark: str.maketrans({mark: ".", other: None, " ": None, "'": None, "d": "e", "D": "e"})
    for mark, other in (".,", ",.")
}
_DAY_AND_MONTH = r"^(\d{1,2})[-/.](\d{1,2})[-/.]\d{2,4}\b"


class SpellingError(ValueError):
    """The cell in a row cannot be read."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(reason)
        self.row = row


def possible_marks(cell: str) -> set[str]:
    """The decimal marks with which a cell is a number."""
    tidy = cell.translate(_TIDY)
    return {mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(tidy)}


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number that can be read in only one way."""
    marks = (possible_marks(cell) for cell in cells if "." in cell or "," in cell)
    return next((found.pop() for found in marks if len(found) == 1), None)


def to_numbers(cells: pd.Series, mark: str | None) -> NDArray[np.float64]:
    """A column's numbers, with NaN where one is missing. Without a mark, none may be needed."""
    if mark == ".":
        try:
            return np.array(cells.to_numpy(object), dtype=np.float64)
        except ValueError:
            pass
    known: dict[str, float] = {}
    for row, cell in cells.drop_duplicates().items():
        tidy = cell.translate(_TIDY)
        if cell.lower() in MISSING:
            known[cell] = np.nan
        elif mark is None and possible_marks(cell) and ("." in cell or "," in cell):
            raise SpellingError(
                row, 'may hold a decimal mark or a thousands mark; set format.decimal to "." or ","'
            )
        elif _NUMBER[mark or "."].fullmatch(tidy):
            known[cell] = float(tidy.translate(_PLAIN[mark or "."]))
        elif possible_marks(cell):
            raise SpellingError(row, f'does not have the decimal mark "{mark}"; see format.decimal')
        else:
            raise SpellingError(row, "is not a number; leave the cell empty if it is missing")
    return np.array([known[cell] for cell in cells.tolist()], dtype=np.float64)


def to_dates(cells: pd.Series, order: str | None) -> NDArray[np.datetime64]:
    """A column's times, in UTC if they have a zone, with NaT where one is missing."""
    cells = cells.mask(cells.str.lower().isin(MISSING))
    parts = cells.str.extract(_DAY_AND_MONTH).dropna().astype(int)
    if order is None and len(parts):
        order = "dmy" if (parts[0] > 12).any() else "mdy" if (parts[1] > 12).any() else None
        if order is None and len(doubtful := parts.index[parts[0] != parts[1]]):
            raise SpellingError(
                doubtful[0],
                'may start with the day or the month; set format.date_order to "dmy" or "mdy"',
            )
    dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    spelled = cells[dates.isna() & cells.notna() & ~cells.str.fullmatch(r"[\d.]{1,7}", na=False)]
    dates = dates.fillna(
        pd.to_datetime(spelled, format="mixed", dayfirst=order == "dmy", errors="coerce", utc=True)
    )
    # pandas would swap an impossible month with the day, without a word.
    swapped = parts.index[parts[1 if order == "dmy" else 0] > 12]
    if len(bad := cells.index[dates.isna() & cells.notna()].union(swapped)):
        raise SpellingError(bad[0], "is not a date like the others; write it like 2024-01-31")
    return np.asarray(dates.dt.tz_localize(None), dtype="datetime64[us]")
