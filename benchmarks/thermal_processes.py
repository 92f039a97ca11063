"""Real processes: `govern` against a sensor file that heats with their CPU time, and many jobs."""

import argparse
import math
import os
import random
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from installed import BATCHFIT

import batchfit

IDLE = 40.0
TARGET = 70.0
# The work is done by a grandchild, which says who it is.
SPIN = ["sh", "-c", "sh -c 'echo $$; while :; do :; done' & wait"]


@dataclass(frozen=True)
class Chip:
    name: str
    # Above idle, with one core busy for good.
    rise: float
    tau: float
    noise: float = 0


def cpu_seconds(process: int) -> float:
    # The kernel's clock id for a process's CPU time, which is finer than the ticks in /proc.
    return time.clock_gettime((~process << 3) | 2)


def govern(chip: Chip, folder: Path, seconds: float) -> list[float]:
    """The chip's true temperature, 20 times a second."""
    sensor, draft = folder / "temperature", folder / "draft"
    sensor.write_text(f"{IDLE * 1000:.0f}\n")
    noise = random.Random(0)
    command = [
        str(BATCHFIT),
        "govern",
        f"--target-temp={TARGET}",
        f"--sensor={sensor}",
        "--",
        *SPIN,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as governor:
        assert governor.stdout
        worker = int(governor.stdout.readline())
        trace = [IDLE]
        started = then = time.monotonic()
        used = cpu_seconds(worker)
        try:
            while then - started < seconds:
                time.sleep(0.05)
                now, total = time.monotonic(), cpu_seconds(worker)
                goal = IDLE + chip.rise * (total - used) / (now - then)
                trace.append(goal + (trace[-1] - goal) * math.exp((then - now) / chip.tau))
                then, used = now, total
                shown = round(trace[-1] + noise.gauss(0, chip.noise)) if chip.noise else trace[-1]
                draft.write_text(f"{shown * 1000:.0f}\n")
                draft.replace(sensor)
        finally:
            os.kill(worker, 9)
    return trace


def has_children() -> bool:
    return any(file.read_text() for file in Path("/proc/self/task").glob("*/children"))


def print_governor(folder: Path, seconds: float) -> None:
    print("| Chip | Ungoverned | First peak | From 10 s on | Mean |\n|---|---|---|---|---|")
    for chip in [
        Chip("time constant 2 s", 60, 2),
        Chip("5 s, whole degrees with noise", 60, 5, noise=0.5),
        Chip("10 s, badly cooled", 110, 10),
    ]:
        trace = [celsius - TARGET for celsius in govern(chip, folder, seconds)]
        held = trace[round(len(trace) * 10 / seconds) :]
        print(
            f"| {chip.name} | {IDLE + chip.rise:.0f} °C | {max(trace):+.1f} "
            f"| {min(held):+.1f} to {max(held):+.1f} | {statistics.mean(held):+.1f} |"
        )


def print_jobs(folder: Path, count: int) -> None:
    manager = batchfit.ThermalJobManager(settle_time=0, verbose=False, sensor=lambda: IDLE)
    before, started = len(os.listdir("/proc/self/fd")), time.monotonic()
    codes = manager.run([(str(job), ["true"]) for job in range(count)], log_dir=folder)
    print(
        f"\n{list(codes.values()).count(0)} of {count} jobs succeeded in "
        f"{time.monotonic() - started:.1f} s; {len(os.listdir('/proc/self/fd')) - before} "
        f"descriptors leaked; children left: {has_children()}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="for each chip")
    parser.add_argument("--jobs", type=int, default=10_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print_governor(Path(folder), arguments.seconds)
        print_jobs(Path(folder), arguments.jobs)


if __name__ == "__main__":
    main()
