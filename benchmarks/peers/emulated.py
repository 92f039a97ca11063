"""An emulated GPU: real CPU kernels, an allocator with a capacity, and torch.cuda's functions."""

import ctypes
import subprocess
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

PAGE = 2 * 2**20


class Statistics(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in ("capacity", "allocated", "peak_allocated", "reserved", "peak", "refusals")
    )


def build(folder: Path) -> Path:
    home, library = Path(torch.__file__).parent, folder / "emulated_device.so"
    source = Path(__file__).with_name("emulated_device.cc")
    options = ["-std=c++20", "-O1", "-shared", "-fPIC", "-isystem", home / "include"]
    linking = ["-L", home / "lib", "-lc10", "-o", library]
    subprocess.run(list(map(str, ["c++", *options, source, *linking])), check=True)
    return library


def install(library: Path, capacity: int) -> None:
    """From now on, every tensor that this process makes is on the device. It cannot be undone."""
    start = ctypes.CDLL(str(library)).install
    start.argtypes, start.restype = [ctypes.c_int64], ctypes.POINTER(Statistics)
    now = start(capacity).contents

    def empty_cache() -> None:
        now.reserved = -(-now.allocated // PAGE) * PAGE

    def reset_peaks(*_: object) -> None:
        now.peak, now.peak_allocated = now.reserved, now.allocated

    functions: dict[str, Callable[..., object]] = {
        "is_available": _is_available,
        "current_device": lambda: 0,
        "device": lambda _: nullcontext(),
        "synchronize": lambda *_: None,
        "get_rng_state": lambda *_: None,
        "set_rng_state": lambda *_: None,
        "get_device_name": lambda *_: "an emulated GPU",
        "get_device_properties": lambda *_: SimpleNamespace(total_memory=capacity),
        "get_per_process_memory_fraction": lambda *_: 1.0,
        "mem_get_info": lambda *_: (capacity - now.reserved, capacity),
        "memory_reserved": lambda *_: now.reserved,
        "max_memory_reserved": lambda *_: now.peak,
        "max_memory_allocated": lambda *_: now.peak_allocated,
        "memory_stats": lambda *_: {"num_ooms": now.refusals},
        "reset_peak_memory_stats": reset_peaks,
        "empty_cache": empty_cache,
    }
    vars(torch.cuda).update(functions)
    _stay_in_place(torch.Tensor)
    _stay_in_place(torch.nn.Module)


def _is_available() -> bool:
    """Not to PyTorch itself, whose optimizers would then look for a driver."""
    return not sys._getframe(1).f_globals["__name__"].startswith("torch.")


def _stay_in_place(kind: Any) -> None:
    move = kind.to

    def to(self: object, *args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], str | torch.device) and str(args[0]).startswith("cuda"):
            args = ("cpu", *args[1:])
        return move(self, *args, **kwargs)

    kind.to = to
