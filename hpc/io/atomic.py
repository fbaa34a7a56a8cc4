"""Replacing a file so that a crash or a full disk leaves either the old one or the new one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def partial_name(path: Path) -> Path:
    """Where a file is written before it is complete. No pattern such as *.h5 matches it."""
    return path.with_name(f".{path.name}.{os.getpid()}.partial")


def publish(partial: Path, path: Path, durable: bool = True) -> None:
    """Give a finished file its name. If `durable`, both survive a power cut."""
    if durable:
        _flush(partial)
    partial.replace(path)
    if durable:
        _flush(path.parent)


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """A temporary name to write to, which becomes `path` if the block ends without an error."""
    partial = partial_name(path)
    try:
        yield partial
        publish(partial, path, durable)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str, durable: bool = True) -> None:
    """Replace a text file."""
    with replacing(path, durable) as partial:
        partial.write_text(text, encoding="utf-8")


def remove_partials(folder: Path) -> None:
    """Remove what killed writers left in a folder and those directly inside it."""
    for pattern in (".*.partial", "*/.*.partial"):
        for partial in folder.glob(pattern):
            partial.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
