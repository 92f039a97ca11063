"""The table of what the tools themselves cost, at the usual size and at ten times that."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import nvml_stand_in
import torch
from installed import BATCHFIT
from overhead import sweep, write_log

import batchfit
from peers.table import print_head, print_row, spread
from peers.tools import batch_probe

SCALES = (1, 10)
CACHED_ANSWERS = 100


def _milliseconds(work: Callable[[], object], repeats: int, calls: int = 1) -> str:
    work()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - started) / calls)
    return spread(times, ".2f", " ms")


def _import(module: str, repeats: int) -> str:
    script = (
        f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    )
    command = [sys.executable, "-c", script]
    times = [1000 * float(subprocess.check_output(command)) for _ in range(repeats)]
    return spread(times, ".0f", " ms")


def _free_step(size: int) -> batchfit.Measurement:
    return batchfit.Measurement(seconds=(64 + size) / 1000, peak_bytes=2**30 + size * 2**20)


def _cached(key: int) -> object:
    return batchfit.find_max(_free_step, memory_limit="2GiB", cache_key=f"answer {key}")


def _cached_probe(library: Any, layers: int) -> str:
    model = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(layers)))
    options = {"mode": "infer", "high": 8, "verbose": False}
    hit = partial(library.cached_probe, model, lambda n: {"input": torch.ones(n, 8)}, **options)
    return _milliseconds(hit, 5)


def _start_up(scale: int) -> dict[str, str]:
    for key in range(CACHED_ANSWERS * scale):
        _cached(key)
    version = partial(subprocess.check_output, [BATCHFIT, "--version"])
    cache = f"{CACHED_ANSWERS} answers in the cache"
    return {
        f"`batchfit --version`; {cache}": _milliseconds(version, 30),
        "`import batchfit`; the same": _import("batchfit", 15),
        "A cache hit of `find_max`; the same": _milliseconds(partial(_cached, 0), 30),
        "A hit of `cached_probe`; 10 layers": _cached_probe(batchfit, 10 * scale),
        "The same in batch-probe": _cached_probe(batch_probe, 10 * scale),
    }


def _engine(scale: int) -> dict[str, str]:
    limit = 2**30 + 4096 * scale * 2**20
    sizes = list(range(1, 10 * scale + 1))
    searches = {
        "A trial of `find_max`; 4,096 fit": partial(
            batchfit.find_max, _free_step, memory_limit=limit
        ),
        "A trial of `tune`; the same": partial(batchfit.tune, _free_step, memory_limit=limit),
        "A trial of `sweep`; 10 sizes": partial(batchfit.sweep, _free_step, sizes),
    }
    return {name: _milliseconds(run, 7, len(run().trials)) for name, run in searches.items()}


def _sampling(folder: Path, scale: int) -> dict[str, str]:
    library = nvml_stand_in.build(folder / "nvml.so")
    gpu = nvml_stand_in.StandIn(library, folder / "nvml.txt", {"busy": 0}).environment
    rows = {}
    for name, environment in (
        ("Sampler CPU; 5 samples a second", {}),
        ("With a stand-in GPU", gpu),
    ):
        runs = [
            sweep(f"sleep {15 / scale}", environment, f"--monitor-interval={200 // scale}")
            for _ in "123"
        ]
        rows[name] = spread((cpu / seconds for seconds, cpu, _ in runs), ".2%")
    return rows


def _reading(folder: Path, scale: int) -> dict[str, str]:
    rows = {}
    for name, coloured in (("Reading a log; 100 MB", False), ("With colour codes", True)):
        megabytes = write_log(folder / "log", 0.1 * scale, coloured) / 1e6
        runs = [sweep(f"cat {folder}/log >&2", {}) for _ in range(3)]
        speed = spread((megabytes / seconds for seconds, _, _ in runs), ".0f", " MB/s")
        rows[name] = f"{speed}, in {max(peak for _, _, peak in runs):.0f} MiB"
    return rows


def print_table(folder: Path) -> None:
    print_head("Overhead", ["What; the usual size", "Usual", "Ten times"])
    parts: list[Callable[[int], dict[str, str]]] = [_start_up, _engine]
    parts += [partial(_sampling, folder), partial(_reading, folder)]
    for part in parts:
        usual, large = map(part, SCALES)
        for name in usual:
            print_row([name, usual[name], large[name]])
    for module in ("batch_probe", "batchtune", "lightning", "accelerate"):
        print_row([f"`import {module}`, PyTorch included", _import(module, 3), "-"])
