"""Which rows of a grid of cells are its header, its data, and the totals and notes below them."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hpc.io import spelling
from hpc.io.spelling import is_missing, mostly_numbers, plain_name

REMARK = r"#(?![A-Z/0]+[!?]$|N/A$)"
"""A comment, and not a spreadsheet's error such as #DIV/0!."""
_NO_UNIT = r"[<>~]=? ?[-\d]|\d+[-/.:]\d|#[A-Z/0]+[!?]"
"""A cell that starts so is data, however dirty."""
_TOTALS = ("total", "totals", "grand total")
_STATISTICS: dict[str, Callable[[Any], Any]] = {
    "sum": np.sum,
    "count": len,
    "median": np.median,
    **dict.fromkeys(("mean", "average", "avg"), np.mean),
    **dict.fromkeys(("min", "minimum"), np.min),
    **dict.fromkeys(("max", "maximum"), np.max),
    **dict.fromkeys(
        ("sd", "std", "stdev", "std dev", "standard deviation"), partial(np.std, ddof=1)
    ),
}


def find_header(sample: pd.DataFrame, expected: set[str]) -> tuple[int, int]:
    """The numbers of the header's row (0 if there is none) and of the first row of data."""
    filled = (sample != "").sum(axis=1)
    is_wide = filled * 2 > filled.tail(max(1, len(filled) // 2)).median()
    numeric = sample.loc[:, sample.tail(max(1, len(sample) // 2)).apply(mostly_numbers)]
    is_number = numeric.map(lambda cell: bool(spelling.possible_marks(cell)))
    is_gap = numeric.map(lambda cell: cell.lower() in spelling.MISSING)
    is_data = is_number.any(axis=1) & is_wide & ~sample.iloc[:, 0].str.match(REMARK)
    matches = sample.map(lambda cell: plain_name(cell.lstrip("# ")) in expected - {""}).sum(axis=1)
    if not is_data.any():
        header = (matches if matches.any() else is_wide).idxmax()
        return header, header + 1
    first = is_data.idxmax()
    wordy = ~(is_number | is_gap).all(axis=1)
    matches = matches[wordy | (sample.index <= first)]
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
    below = pd.Series(sample.loc[header + 1 : header + 1].to_numpy().ravel(), dtype=object)
    is_dashes = "-" in set(below) and set(below) <= {"", "-"}
    has_units = header + 1 in above and filled[header] > 1 and not below.str.match(_NO_UNIT).any()
    return header, header + 1 + (is_dashes or has_units)


def count_notes(cells: pd.DataFrame) -> int:
    """How many last rows are lone remarks, such as a source, set off by a blank row."""
    starts = np.flatnonzero(np.diff(cells.index) > 1) + 1
    if cells.shape[1] < 2 or not len(starts):
        return 0
    block = cells.iloc[starts[-1] :]
    is_words = block.iloc[:, 0].str.match(r"[^\W\d]|\*").all()
    return len(block) if is_words and (block.iloc[:, 1:] == "").all(axis=None) else 0


def count_totals(cells: pd.DataFrame, mark: str | None) -> int:
    """How many last rows sum up the others, by their label, their numbers or both."""
    labels: dict[str, int] = {}
    for row in cells.iloc[1:].tail(len(_STATISTICS)).to_numpy()[::-1]:
        found = {_label(cell): place for place, cell in enumerate(row)}
        label = next((word for word in found if word in (*_TOTALS, *_STATISTICS)), None)
        if label is None or label in labels:
            break
        labels[label] = found[label]
    for count, (label, place) in reversed(list(enumerate(labels.items(), 1))):
        # "mean" may as well be a value, and so may a "total" that other rows have too.
        rows = cells.iloc[: len(cells) - count + 1]
        if label in _TOTALS and label not in map(_label, rows.iloc[:-1, place].unique()):
            return count
        if _ends_with(_STATISTICS.get(label, np.sum), rows, mark):
            return count
    is_set_off = len(cells) > 3 and np.diff(cells.index[-4:]).tolist() == [1, 1, 2]
    return int(
        (is_set_off or (len(cells) > 5 and cells.shape[1] > 1)) and _is_bare_sum(cells, mark)
    )


def _label(cell: str) -> str:
    return cell.lower().rstrip(":.")


def _is_bare_sum(cells: pd.DataFrame, mark: str | None) -> bool:
    last = cells.iloc[-1][~is_missing(cells.iloc[-1])]
    return bool(last.map(spelling.possible_marks).all()) and _ends_with(np.sum, cells, mark)


def _ends_with(statistic: Callable[[Any], Any], cells: pd.DataFrame, mark: str | None) -> bool:
    """Whether each number of the last row is that of its column, to the digits that it shows."""
    varies = False
    for _, column in cells.items():
        with contextlib.suppress(spelling.SpellingError):
            (last,) = spelling.to_numbers(column.tail(1), mark)
            if np.isnan(last):
                continue
            values = spelling.to_numbers(column.iloc[:-1], mark)
            values = values[np.isfinite(values)]
            decimals = len(column.iloc[-1].partition(mark or ".")[2])
            rounding = min(0.51 * 10.0**-decimals, 0.05 * abs(last)) + 1e-6 * abs(last)
            if len(values) < 2 or not abs(statistic(values) - last) <= rounding:
                return False
            if statistic is np.sum and abs(last) <= abs(values).max():
                continue  # Anomalies sum to zero, and so prove nothing.
            varies |= bool(np.ptp(values))
    return varies
