"""Kinds of key that the cases of several packages have."""

import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator


def listed(value: Any) -> Any:
    """One name as a list of one."""
    return [value] if isinstance(value, str) else value


def _date_as_text(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime.date) else value


Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
"""A name, or a list of them."""
Moment = Annotated[float | str, BeforeValidator(_date_as_text)]
"""A time as a number, or as a date with or without quotes."""
