"""Find the largest safe and the fastest batch size, by measurement."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from batchfit._batch_probe import cached_probe, clear_cache, probe, probe_batch_size
from batchfit._batchtune import find_best_batch_size, find_max_batch_size
from batchfit._core import (
    Finding,
    Measurement,
    NothingFitsError,
    Result,
    SizeSummary,
    Trial,
    __version__,
    find_max,
    sweep,
    tune,
)

if TYPE_CHECKING:
    from batchfit import torch as torch

__all__ = [
    "Finding",
    "Measurement",
    "NothingFitsError",
    "Result",
    "SizeSummary",
    "Trial",
    "__version__",
    "cached_probe",
    "clear_cache",
    "find_best_batch_size",
    "find_max",
    "find_max_batch_size",
    "probe",
    "probe_batch_size",
    "sweep",
    "tune",
]


def __getattr__(name: str) -> ModuleType:
    # On first use, since importing PyTorch takes seconds.
    if name == "torch":
        return import_module("batchfit.torch")
    raise AttributeError(f"module 'batchfit' has no attribute {name!r}")
