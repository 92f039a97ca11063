"""What batchfit prints, and what it warns of."""

import sys
import warnings
from contextlib import suppress
from typing import TextIO


def write(text: str, stream: TextIO | None = None) -> None:
    """A stream that is closed or full, or lacks a letter, is no reason to end the work."""
    stream = stream or sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    with suppress(OSError, ValueError):
        print(text.encode(encoding, "replace").decode(encoding), end="", file=stream, flush=True)


def say(text: str, stream: TextIO | None = None) -> None:
    write(f"batchfit: {text}\n", stream)


def warn(text: str) -> None:
    """The warning points at the line that called into batchfit."""
    level, frame = 1, sys._getframe()
    # contextlib's frames stand between those of a `with` block and its manager.
    inside = {"batchfit", "contextlib"}
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in inside:
        level, frame = level + 1, frame.f_back
    warnings.warn(f"batchfit: {text}", stacklevel=level)
