"""Replay pairs of searches through `batchfit compare`, and count its false and its missed alarms.

Usage: python benchmarks/gate.py [FOLDER_OF_RECORDED_CURVES]
"""

import math
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import curves
from curves import Curve
from installed import BATCHFIT

import batchfit

SEEDS = 10


def replay(goal: str, seconds: Curve, speed: float, seed: str) -> str:
    """A result's JSON, with 2% noise on each step."""
    noise = random.Random(seed)

    def step(size: int) -> batchfit.Measurement:
        return batchfit.Measurement(seconds(size) / speed * math.exp(noise.gauss(0, 0.02)))

    if goal == "sweep":
        return batchfit.sweep(step, seconds.sizes[:: len(seconds.sizes) // 10 + 1]).to_json()
    search = batchfit.tune if goal == "tune" else batchfit.find_max
    return search(step, low=seconds.sizes[0], high=seconds.sizes[-1]).to_json()


def alarm_share(
    goal: str, step_times: list[Curve], speed: float, seeds: int, folder: Path
) -> float:
    old, new = folder / "old.json", folder / "new.json"
    codes = []
    for index, curve in enumerate(step_times):
        for seed in range(seeds):
            old.write_text(replay(goal, curve, 1, f"old {index} {seed}"))
            new.write_text(replay(goal, curve, speed, f"new {index} {seed}"))
            command = [str(BATCHFIT), "compare", str(old), str(new), "--max-drop=10%"]
            codes.append(subprocess.run(command, stdout=subprocess.DEVNULL).returncode)
    assert set(codes) <= {0, 5}
    return codes.count(5) / len(codes)


def main() -> None:
    if len(sys.argv) > 1:
        step_times = curves.recorded_step_times(Path(sys.argv[1]))
    else:
        step_times = curves.generated_step_times(85)
    print(f"| Results of | False alarms in {len(step_times) * SEEDS} | A 15% drop is caught |")
    print("|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for goal in ("tune", "sweep", "max"):
            false, true = (alarm_share(goal, step_times, s, SEEDS, Path(folder)) for s in (1, 0.85))
            print(f"| `{goal}` | {false:.1%} | {true:.1%} |")


if __name__ == "__main__":
    main()
