"""What the thermal entry points share."""

import os
import sys
import warnings
from collections.abc import Callable
from typing import TextIO, TypeAlias

from batchfit._progress import show

StrPath: TypeAlias = str | os.PathLike[str]
Sensor: TypeAlias = Callable[[], float | None] | StrPath | None


def say(is_warning: bool, text: str, stream: TextIO | None = None) -> None:
    """Pass on a message of the engine. A warning points at the line that called into batchfit."""
    if not is_warning:
        show(f"batchfit: {text}", stream or sys.stderr)
        return
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(f"batchfit: {text}", stacklevel=level)
