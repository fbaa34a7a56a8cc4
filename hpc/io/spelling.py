"""Names and numbers as people and spreadsheets spell them."""

import contextlib
import itertools
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MISSING = frozenset(
    ("", "na", "n/a", "n.a.", "nan", "null", "none", "-", "--", "\N{EN DASH}", "?", ".", "#n/a")
)
_MISSING_IN_ANY_CASE = {
    "".join(letters)
    for word in MISSING
    for letters in itertools.product(*zip(word, word.upper(), strict=True))
}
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
USUAL_MARKS = (-999.0, -999.9, -999.99, -9999.0, -9999.9, -9999.99, -99999.0)
"""What loggers and archives write for a missing value."""


class SpellingError(ValueError):
    """The cell in a row cannot be read."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(reason)
        self.row = row


def plain_name(name: str) -> str:
    """Names match whatever their case or padding."""
    return " ".join(name.casefold().split())


def is_missing(cells: pd.Series) -> pd.Series:
    """Whether each cell is empty, or says so."""
    return cells.isin(_MISSING_IN_ANY_CASE)


def mostly_numbers(cells: pd.Series) -> bool:
    """Whether at least half of the filled cells are numbers."""
    filled = cells[~is_missing(cells)]
    return 2 * sum(bool(possible_marks(cell)) for cell in filled) >= max(len(filled), 1)


def possible_marks(cell: str) -> set[str]:
    """The decimal marks with which a cell is a number."""
    tidy = cell.translate(_TIDY)
    return {mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(tidy)}


def decimal_mark(cells: Iterable[str], is_point_usual: bool) -> str | None:
    """The mark of the first number that can be read in only one way.

    Without one, a point is taken if that is usual, and no number holds a comma.
    """
    for cell in cells:
        if ("." in cell or "," in cell) and (marks := possible_marks(cell)):
            if len(marks) == 1:
                return marks.pop()
            is_point_usual &= "," not in cell
    return "." if is_point_usual else None


def to_numbers(cells: pd.Series, mark: str | None) -> NDArray[np.float64]:
    """A column's numbers, with NaN where one is missing. Without a mark, none may be needed."""
    if mark:
        with contextlib.suppress(ValueError):
            return _plain_numbers(cells, mark)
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


def _plain_numbers(cells: pd.Series, mark: str) -> NDArray[np.float64]:
    """The quick way, for a column without thousands marks or the like."""
    text = cells.mask(is_missing(cells), "nan").tolist()
    if mark == ",":
        text = [cell.replace(".", "?").replace(",", ".") for cell in text]
    return np.array(text, dtype=np.float64)


def unstated_marks(values: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Which are -999 or the like, far below all the other numbers."""
    is_mark = np.isin(values, np.array(USUAL_MARKS, values.dtype))
    stands_out = is_mark.any() and not np.any(values[~is_mark] < values[is_mark].max() / 2)
    return is_mark & stands_out


def check_no_marks(cells: pd.Series, values: NDArray[np.float64]) -> None:
    """Refuse a -999 or the like that lies far below the column's other numbers."""
    if (is_mark := unstated_marks(values)).any():
        raise SpellingError(
            cells.index[is_mark][0],
            f"looks like the mark of a missing value; set format.missing = "
            f"[{values[is_mark][0]:g}], or [] if it is a real one",
        )


def is_marked(cells: pd.Series, marks: Iterable[float | str], mark: str | None) -> pd.Series:
    """Whether each cell is one of these words or numbers."""
    known = {each.lower() if isinstance(each, str) else each for each in marks}
    pattern, plain = _NUMBER[mark or "."], _PLAIN[mark or "."]
    tidy = {cell: cell.translate(_TIDY) for cell in cells.unique()}
    return cells.isin(
        cell
        for cell, text in tidy.items()
        if cell.lower() in known
        or (pattern.fullmatch(text) and float(text.translate(plain)) in known)
    )
