"""A table as people save it reads as the clean one does, or is refused with its cause."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpc.io import cells
from hpc.io.tables import Format, read_table, write_table
from hpc.runtime.errors import InputError

CLEAN = "site,depth,count\nA,1.5,1200\nB,-2.25,3\nC,0.125,47\n"
SAVED = {
    "semicolons and decimal commas": "site;depth;count\nA;1,5;1.200\nB;-2,25;3\nC;0,125;47\n",
    "quoted commas": 'site,depth,count\nA,"1,5",1200\nB,"-2,25",3\nC,"0,125",47\n',
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "spaced thousands": CLEAN.replace("1200", "1\N{NO-BREAK SPACE}200"),
    "true minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "# site  depth  count\n  A   1.5  1200\n  B -2.25     3\n  C 0.125    47\n",
    "mark and Windows ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Survey of 2024\nBy us, in May\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN + ",,\n",
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n"),
    "case and padding": CLEAN.replace("site,depth,count", " Site , DEPTH,Count "),
    "units": CLEAN.replace("count\n", "count\n,m,birds\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "index column": ",site,depth,count\n0,A,1.5,1200\n1,B,-2.25,3\n2,C,0.125,47\n",
    "totals": CLEAN + "Total,-0.625,1250\n",
    "comments": "# made by hand\n" + CLEAN.replace("B,", "# checked, twice, by me, too\nB,"),
    "header again": CLEAN.replace("B,", "site,depth,count\nB,"),
}


def table(text, expected=(), **keys):
    Path("t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(Path("t.csv"), Format(**keys), expected)


def check_is_clean(found):
    assert [name.lower() for name in found.names] == ["site", "depth", "count"]
    assert found.text("site") == ["A", "B", "C"]
    assert list(found.numbers("depth")) == [1.5, -2.25, 0.125]
    assert list(found.numbers("count")) == [1200, 3, 47]


@pytest.mark.parametrize("expected", [(), ("depth",)])
@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_saved_reads_as_the_clean_one(form, expected):
    check_is_clean(table(SAVED[form], expected))


def test_gzip_and_workbooks():
    Path("t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    check_is_clean(read_table(Path("t.csv.gz")))
    frame = pd.read_csv("t.csv.gz")
    frame.to_excel("t.xlsx", index=False, startrow=2, startcol=1)
    check_is_clean(read_table(Path("t.xlsx")))
    with pd.ExcelWriter("two.xlsx") as book:
        frame.head(1).to_excel(book, sheet_name="old")
        frame.to_excel(book, sheet_name="new", index=False)
    with pytest.raises(InputError, match=r"old, new.*format\.sheet"):
        read_table(Path("two.xlsx"))
    check_is_clean(read_table(Path("two.xlsx"), Format(sheet="new")))


@pytest.mark.parametrize(
    "text", ["x\n1.5\n2\n", "1.5\n2\n", "x\n1,5\n2,0\n", "1,5\n2\n", "My data\n\nx\n1,5\n2\n"]
)
def test_a_lone_column(text):
    found = table(text)
    assert [list(found.numbers(name)) for name in found.names] == [[1.5, 2]]


def test_dropped_rows_are_counted():
    found = table("Title\n" + CLEAN + "D,NA,5\nE,,6\n").complete("depth", "count")
    check_is_clean(found)
    assert found.report() == "t.csv: left out 1 row above the data, 2 rows with a missing value."
    assert table(CLEAN).report() is None


@pytest.mark.parametrize(
    ("text", "message", "keys", "values"),
    [
        ("x;y\n1,200;1\n3,400;2\n", "row 2.*format.decimal", {"decimal": ","}, [1.2, 3.4]),
        ("x;y\n1.200;1\n3.400;2\n", "row 2.*format.decimal", {"decimal": ","}, [1200, 3400]),
        ("1,5\n2,5\n", "one number or two", {"separator": ","}, [1, 2]),
        ("x,é\n1,2\n".encode("cp1252"), "format.encoding", {"encoding": "cp1252"}, [1]),
        ("x,y\n1,2\n".encode("utf-16"), "format.encoding", {"encoding": "utf-16"}, [1]),
    ],
)
def test_a_doubt_names_the_key_that_settles_it(text, message, keys, values):
    def first_column(**keys):
        found = table(text, **keys)
        return list(found.numbers(found.names[0]))

    with pytest.raises(InputError, match=message):
        first_column()
    assert first_column(**keys) == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y\n1,2\n<5,3\n4,4\n", "row 3, column x: '<5' is not a number"),
        ("x,y\n1,2\n1,5,3\n4,4\n", "row 3: there are more cells"),
        ("x;y\n1,5;2\n2.5;3\n", "row 3.*decimal mark"),
        ("x,X\n1,2\n", "2 columns named x"),
        ("a,b\n1,2\n", "no column x, only a, b"),
        ('x,y\n1,"2\n3,4\n', "quote"),
    ],
)
def test_bad_tables_are_refused_with_the_place(text, message):
    with pytest.raises(InputError, match=message):
        table(text).numbers("x")


def test_a_file_past_the_limit_is_refused_even_if_it_is_zipped(monkeypatch):
    monkeypatch.setattr(cells, "LARGEST_FILE", 1000)
    Path("t.csv.gz").write_bytes(gzip.compress(b"1\n" * 1000))
    with pytest.raises(InputError, match="the most for a table"):
        read_table(Path("t.csv.gz"))


def test_dates():
    def dates(*cells, **keys):
        found = table("day,x\n" + "".join(f"{cell},1\n" for cell in cells), **keys)
        return [str(day)[:10] for day in found.dates("day")]

    wanted = ["2024-02-01", "2024-02-13"]
    assert dates(*wanted) == dates("01/02/2024", "13/02/2024") == wanted
    assert dates("2/1/2024", "2/13/2024") == dates("1 Feb 2024", "13-Feb-2024") == wanted
    assert dates("01.02.2024", "NA", date_order="dmy") == ["2024-02-01", "NaT"]
    with pytest.raises(InputError, match=r"format\.date_order"):
        dates("01/02/2024", "03/02/2024")
    with pytest.raises(InputError, match="row 3"):
        dates("13/02/2024", "02/14/2024")


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=9))
def test_written_numbers_come_back_exactly_and_text_stays_text(values):
    write_table(Path("t.csv"), ["x", "note"], [(value, "=1+1") for value in values])
    found = read_table(Path("t.csv"))
    np.testing.assert_array_equal(found.numbers("x"), values)
    assert set(found.text("note")) == {"'=1+1"}


def test_a_column_that_starts_late_holds_numbers():
    Path("late.csv").write_text("t,late,never\n" + "1,,\n" * 5000 + "2,0.5,\n")
    table = read_table(Path("late.csv"))
    assert table.is_numeric("late")
    assert not table.is_numeric("never")
