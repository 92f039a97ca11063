"""The one device that every tool gets: the GPU if there is one, else the emulated one."""

import gc
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch

from peers import emulated

T = TypeVar("T")
CUDA = torch.device("cuda", 0)


class Device:
    def __init__(self, folder: Path) -> None:
        self.is_real = torch.cuda.is_available()
        self.folder = folder
        self.home = CUDA if self.is_real else torch.device("cpu")
        self._library = None if self.is_real else emulated.build(folder)

    def now(self) -> float:
        """The emulated device is one thread, whose CPU time other programs disturb least."""
        torch.cuda.synchronize()
        return time.perf_counter() if self.is_real else time.process_time()

    def crashes(self) -> int:
        return int(torch.cuda.memory_stats().get("num_ooms", 0))

    def run(self, capacity: int, job: Callable[..., T], *arguments: object) -> T:
        """Run `job` in a new process, whose device is empty and holds `capacity` bytes."""
        # Forking saves the imports, but CUDA does not survive it.
        context = multiprocessing.get_context("spawn" if self.is_real else "fork")
        with ProcessPoolExecutor(1, context) as process:
            return process.submit(self._run_here, capacity, partial(job, *arguments)).result()

    def _run_here(self, capacity: int, job: Callable[[], T]) -> T:
        # No tool is charged for collecting garbage among the modules of the others.
        gc.freeze()
        if self._library:
            emulated.install(self._library, capacity)
        else:
            total = torch.cuda.get_device_properties(0).total_memory
            torch.cuda.set_per_process_memory_fraction(capacity / total)
        return job()
