"""Plain aligned columns, which read well on a terminal and in a log."""

from collections.abc import Iterable, Sequence


def show_table(rows: Iterable[Sequence[str]]) -> None:
    """Print rows of equal length."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
