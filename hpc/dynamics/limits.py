"""The sizes past which input is refused."""

MOST_SENSORS, MOST_FORCES = 20, 4
MOST_STATE_NUMBERS = 200_000_000
"""Times, times the square of the filter's state."""
MOST_TERMS = 300
MOST_DERIVATIVES = 50_000_000
"""Rows, times the larger of the terms and the square of the variables."""
MOST_DRAWS = 100_000_000
"""Numbers that all chains together may keep."""
