"""A table file as a grid of text cells, before anything is known of headers or numbers."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from pathlib import Path

import pandas as pd

from hpc.io.format import Format
from hpc.runtime.errors import InputError

LARGEST_FILE = 2**30
SAMPLE_ROWS = 400
_SEPARATORS = ("\t", ";", ",", "|", " ")
_ONE_NUMBER = re.compile(r"[-+]?[\d.]+(,\d+)*(\.\d+)?([eE][-+]?\d+)?")
_DECLARATION = re.compile(r'"?sep=(.)"?[,;]*\n')


def read_cells(path: Path, format: Format) -> tuple[pd.DataFrame, str]:
    """The trimmed cells, indexed by row number from 1, and the separator between them."""
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            cells, separator = _from_workbook(path, format), ""
        else:
            cells, separator = _from_text(path, format)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read: {getattr(error, 'strerror', 0) or error}."
        ) from None
    cells.index += 1
    return cells.apply(lambda column: column.str.strip()), separator


def _from_workbook(path: Path, format: Format) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    sheets = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    filled = [name for name, sheet in sheets.items() if not sheet.empty]
    wanted = format.sheet or (filled[0] if len(filled) == 1 else None)
    if wanted not in filled:
        names = ", ".join(filled) or "none"
        raise InputError(f"{path} has these sheets with data: {names}. Name one in format.sheet.")
    return sheets[wanted]


def _from_text(path: Path, format: Format) -> tuple[pd.DataFrame, str]:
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
    separator = separator or _find_separator(path, text, format)
    if separator == " ":
        text = re.sub(r"(?m)^ *#? +| +$", "", text.replace("\t", " "))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = list(reader)
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: a quote is amiss ({error}).") from None
    width = max(map(len, rows), default=0)
    if width * len(rows) > LARGEST_FILE:
        raise InputError(f"{path} has a row of {width} cells. Is format.separator needed?")
    return pd.DataFrame([row + [""] * (width - len(row)) for row in rows], dtype=object), separator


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
    for separator in _SEPARATORS:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        widths = Counter(map(len, rows))
        del widths[1]
        if widths and (2 * max(widths.values()) > len(lines) or _ends_evenly(lines, separator)):
            return separator
    return "," if sum("," in line for line in lines) * 2 > len(lines) else ";"


def _ends_evenly(lines: list[str], separator: str) -> bool:
    """For a short table under a long title."""
    widths = {len(row) for row in csv.reader(lines[-2:], delimiter=separator)}
    return separator != " " and len(widths) == 1 and widths != {1}


def _check_size(path: Path, size: int) -> None:
    if size > LARGEST_FILE:
        raise InputError(f"{path} holds over {LARGEST_FILE >> 30} GiB, the most for a table.")
