"""A table file as a grid of text cells, before anything is known of headers or numbers."""

import contextlib
import csv
import gzip
import io
import itertools
import re
import statistics
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from hpc.io.format import Format
from hpc.runtime.errors import InputError

LARGEST_FILE = 2**30
SAMPLE_ROWS = 400
_SEPARATORS = ("\t", ";", ",", "|", " ")
_ONE_NUMBER = re.compile(r"[-+]?[\d.]+(,\d+)*(\.\d+)?([eE][-+]?\d+)?")
_DECLARATION = re.compile(r'"?sep=(.)"?[,;]*\n')


class Grid(NamedTuple):
    """The rows that hold anything."""

    cells: pd.DataFrame
    """Trimmed text, indexed by row number from 1. Short rows are filled with empty cells."""
    separator: str
    """Empty for a workbook."""
    widths: pd.Series
    """How many cells each row had of its own."""
    is_cut: bool
    """Whether the last line breaks off, with fewer cells than the two before it."""


def read_cells(path: Path, format: Format) -> Grid:
    """A text file's or a workbook's cells."""
    separator, is_cut = "", False
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            rows = _from_workbook(path, format)
        else:
            text, separator = _from_text(path, format)
            rows, is_ended = _split(path, text, separator), text.endswith("\n")
            is_cut = not is_ended and len(rows) > 2 and len(rows[-1]) < min(map(len, rows[-3:-1]))
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read: {getattr(error, 'strerror', 0) or error}."
        ) from None
    # A table that was pasted from a web page may still have its fences.
    kept = [n for n, row in enumerate(rows, 1) if any(row) and not row[0].startswith("```")]
    width = max((len(rows[number - 1]) for number in kept), default=0)
    if width * len(kept) > LARGEST_FILE:
        raise InputError(f"{path} has a row of {width} cells. Is format.separator needed?")
    columns = itertools.zip_longest(*(rows[number - 1] for number in kept), fillvalue="")
    cells = pd.DataFrame(dict(enumerate(columns)), kept, dtype=object)
    return Grid(cells, separator, pd.Series([len(rows[n - 1]) for n in kept], kept), is_cut)


def _from_workbook(path: Path, format: Format) -> list[tuple[str, ...]]:
    """Through openpyxl itself: pandas would turn #DIV/0! into a missing value."""
    import openpyxl  # type: ignore[import-untyped]

    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{path} is not a workbook. Save it again as xlsx or as CSV.")
    with contextlib.closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state them wrongly.
        filled = {
            sheet.title: sheet
            for sheet in book.worksheets
            if any(value is not None for row in sheet.values for value in row)
        }
        wanted = format.sheet or (next(iter(filled)) if len(filled) == 1 else None)
        if wanted not in filled:
            names = ", ".join(filled) or "none"
            raise InputError(
                f"{path} has these sheets with data: {names}. Name one in format.sheet."
            )
        return [
            tuple("" if value is None else str(value).strip() for value in row)
            for row in filled[wanted].values
        ]


def _from_text(path: Path, format: Format) -> tuple[str, str]:
    """The text and its separator."""
    zipped = path.suffix.lower() == ".gz"
    _check_size(path, path.stat().st_size)
    try:
        with (gzip.open if zipped else open)(path, "rt", encoding=format.encoding) as file:
            text = file.read(LARGEST_FILE + 1).rstrip("\x1a")
    except UnicodeError:
        text = "\0"
    except LookupError:
        raise InputError(f"format.encoding = {format.encoding!r} is not an encoding.") from None
    if "\0" in text:
        raise InputError(
            f"{path} is not {format.encoding.removesuffix('-sig')} text. Save it as CSV in UTF-8 "
            'or as xlsx, or set format.encoding, for example to "cp1252" or "utf-16".'
        )
    _check_size(path, len(text))
    separator = format.separator
    if declared := _DECLARATION.match(text):
        separator, text = separator or declared[1], text[declared.end() - 1 :]
    return text, separator or _find_separator(path, text, format)


def _split(path: Path, text: str, separator: str) -> list[tuple[str, ...]]:
    if separator == " ":
        text = re.sub(r"(?m)^ *#? +| +$", "", text.replace("\t", " "))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return [tuple(map(str.strip, row)) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: a quote is amiss ({error}).") from None


def _find_separator(path: Path, text: str, format: Format) -> str:
    """The first that cuts most lines into equally many cells. A lone column has none."""
    lines = [line.strip(" ") for line in text.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]]
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    numeric = [line for line in lines if _ONE_NUMBER.fullmatch(line)]
    if numeric and 2 * len(numeric) >= len(lines):
        heading = lines[: lines.index(numeric[0])][-1:]
        commas = {line.count(",") for line in numeric}
        if (heading and "," not in heading[0]) or 0 in commas or format.decimal == ",":
            return ";"
        if not heading and commas == {1} and not any("." in line for line in numeric):
            raise InputError(
                f'{path}: {numeric[0]} may be one number or two. Set format.decimal = "," for '
                'one, or format.separator = "," for two.'
            )
    chosen, evenly_cut = "", set[int]()
    for separator in _SEPARATORS:
        widths = [_width(line, separator) for line in lines]
        usual = statistics.mode([width for width in widths if width > 1] or [0])
        cut = {place for place, width in enumerate(widths) if width == usual}
        fits = cut and (2 * len(cut) > len(lines) or _ends_evenly(lines, separator))
        # A character that stands within a cell of each row leaves the header whole.
        if fits and cut > evenly_cut and not (chosen and separator == " "):
            chosen, evenly_cut = separator, cut
    if chosen:
        return chosen
    return "," if sum("," in line for line in lines) * 2 > len(lines) else ";"


def _width(line: str, separator: str) -> int:
    try:
        return len(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
    except csv.Error:  # A very wide row is too long to be one cell.
        return 1


def _ends_evenly(lines: list[str], separator: str) -> bool:
    """For a short table under a long title."""
    widths = {_width(line, separator) for line in lines[-2:]}
    return separator != " " and len(widths) == 1 and widths != {1}


def _check_size(path: Path, size: int) -> None:
    if size > LARGEST_FILE:
        raise InputError(f"{path} holds over {LARGEST_FILE >> 30} GiB, the most for a table.")
