"""Find the largest safe and the fastest batch size, and the load that stays cool."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from batchfit._batch_probe import cached_probe, clear_cache, probe, probe_batch_size
from batchfit._batchtune import find_best_batch_size, find_max_batch_size
from batchfit._controller import ThermalController
from batchfit._core import (
    Finding,
    Measurement,
    NoSensorError,
    NothingFitsError,
    Plan,
    Result,
    SizeSummary,
    TooHotError,
    Trial,
    __version__,
    find_max,
    plan,
    sweep,
    tune,
)
from batchfit._jobs import ThermalJobManager
from batchfit._stream import map_batches
from batchfit._thread_probe import ThreadResult, ThreadTrial, measure_threads, probe_threads

if TYPE_CHECKING:
    from batchfit import lightning as lightning
    from batchfit import torch as torch
    from batchfit import transformers as transformers

__all__ = [
    "Finding",
    "Measurement",
    "NoSensorError",
    "NothingFitsError",
    "Plan",
    "Result",
    "SizeSummary",
    "ThermalController",
    "ThermalJobManager",
    "ThreadResult",
    "ThreadTrial",
    "TooHotError",
    "Trial",
    "__version__",
    "cached_probe",
    "clear_cache",
    "find_best_batch_size",
    "find_max",
    "find_max_batch_size",
    "map_batches",
    "measure_threads",
    "plan",
    "probe",
    "probe_batch_size",
    "probe_threads",
    "sweep",
    "tune",
]


def __getattr__(name: str) -> ModuleType:
    # On first use, since importing PyTorch takes seconds.
    if name in ("lightning", "torch", "transformers"):
        return import_module(f"batchfit.{name}")
    raise AttributeError(f"module 'batchfit' has no attribute {name!r}")
