"""Prints what batchfit is doing."""

from contextlib import suppress
from typing import TextIO


def show(text: str, stream: TextIO | None = None, end: str = "\n") -> None:
    """A stream that is closed or full, or lacks a letter, is no reason to end the work."""
    with suppress(OSError, ValueError):
        print(text, file=stream, end=end, flush=True)
