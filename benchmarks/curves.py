"""Throughput and memory curves: recorded ones from CSV files, and generated ones."""

import csv
import math
import random
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

MIB = 2**20


@dataclass(frozen=True)
class Curve:
    """A figure at some batch sizes, linear between them."""

    group: str
    sizes: list[int]
    values: list[float]

    def __call__(self, size: int) -> float:
        upper = min(max(bisect_left(self.sizes, size), 1), len(self.sizes) - 1)
        share = (size - self.sizes[upper - 1]) / (self.sizes[upper] - self.sizes[upper - 1])
        return self.values[upper - 1] + share * (self.values[upper] - self.values[upper - 1])

    def loss_at(self, size: int) -> float:
        """For a curve of step times: the share of the best throughput that `size` gives away."""
        return 1 - size / self(size) / max(other / self(other) for other in self.sizes)


def _recorded(folder: Path, column: str) -> Iterator[tuple[str, dict[int, float]]]:
    curves: dict[tuple[str, str, str], dict[int, float]] = defaultdict(dict)
    for path in sorted(folder.glob("*.csv")):
        with path.open(newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                if row[column]:
                    name = (row["source"], row["device"], row["workload"])
                    curves[name][int(row["batch_size"])] = float(row[column])
    for (source, _, _), points in curves.items():
        if len(points) > 1:
            yield source, dict(sorted(points.items()))


def recorded_step_times(folder: Path) -> list[Curve]:
    return [
        Curve(source, list(rates), [size / rate for size, rate in rates.items()])
        for source, rates in _recorded(folder, "items_per_second")
    ]


def recorded_peaks(folder: Path) -> list[Curve]:
    return [
        Curve(source, list(peaks), [peak * MIB for peak in peaks.values()])
        for source, peaks in _recorded(folder, "peak_memory_mib")
    ]


def log_uniform(rng: random.Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def generated_step_times(count: int) -> list[Curve]:
    """Curves that saturate at a random size and sharpness; half then fall, and all are bumpy."""
    rng = random.Random(1)
    curves = []
    for index in range(count):
        sizes = [2**power for power in range(rng.randint(7, 12))]
        knee, sharpness = log_uniform(rng, 2, sizes[-1]), rng.uniform(1, 4)
        fall, fall_from = rng.uniform(0.03, 0.25) * (index % 2), log_uniform(rng, knee, sizes[-1])
        times = [
            (knee**sharpness + size**sharpness) ** (1 / sharpness)
            * max(1.0, size / fall_from) ** fall
            * math.exp(rng.gauss(0, 0.015))
            / 1000
            for size in sizes
        ]
        curves.append(Curve("falling" if fall else "saturating", sizes, times))
    return curves


def generated_peak(shape: str, rng: random.Random) -> tuple[Callable[[int], float], float]:
    """A peak in bytes for each size, and a device capacity 1.5 to 40 times the peak at size 1."""
    flat = log_uniform(rng, 200, 8000) * MIB
    capacity = flat * log_uniform(rng, 1.5, 40)
    base = flat * rng.uniform(0.2, 0.9)
    slope = (flat - base) / log_uniform(rng, 2, 64)
    if shape == "flat-then-linear":
        return lambda size: max(flat, base + slope * size), capacity
    if shape == "tilted-then-linear":
        return lambda size: max(flat + slope / 100 * size, base + slope * size), capacity
    # The square takes 20% to 100% of the room at the largest size.
    largest, share, room = log_uniform(rng, 16, 4096), rng.uniform(0.2, 1), 0.9 * capacity - flat

    def quadratic(size: int) -> float:
        return flat + room * ((1 - share) * size / largest + share * (size / largest) ** 2)

    return quadratic, capacity
