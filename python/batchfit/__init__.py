"""Find the largest safe and the fastest batch size, by measurement."""

from batchfit._core import (
    Measurement,
    NothingFitsError,
    Result,
    Trial,
    __version__,
    find_max,
    tune,
)

__all__ = ["Measurement", "NothingFitsError", "Result", "Trial", "__version__", "find_max", "tune"]
