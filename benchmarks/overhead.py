"""What a sweep itself costs, for the overhead table of bench.py."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from installed import BATCHFIT

PREFIX = "2026-01-31 12:00:00.123456 [I:onnxruntime:Default, bfc_arena.cc:204 Extend] "
ARENA_LINES = [
    "Extending BFCArena for Cuda. bin_num:20 (requested) num_bytes: 64 (actual) rounded_bytes:256",
    "Extended allocation by 1048576 bytes.",
    "Total allocated bytes: 1376256",
    "Allocated memory at 0x7f0000000000 to 0x7f0000100000",
]
# As the last thing that it does, the workload prints batchfit's own figures.
REPORT_PARENT = """
read -r _ _ _ batchfit _ < /proc/$PPID/stat
{ grep VmHWM /proc/$batchfit/status; cat /proc/$batchfit/task/*/schedstat; } > figures
"""


def sweep(script: str, environment: dict[str, str], *more: str) -> tuple[float, float, float]:
    """For one timed run of `script`: its seconds, and batchfit's CPU seconds and peak MiB."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["sh", "-c", f"{REPORT_PARENT}mv figures before; {script}\n{REPORT_PARENT}"]
        options = ["--batch-sizes=1", "--repeats=1", "--from-env", "--quiet", *more]
        started = time.perf_counter()
        subprocess.run(
            [BATCHFIT, "sweep", *options, "--", *command],
            cwd=folder,
            env=os.environ | environment,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        seconds = (time.perf_counter() - started) / 2  # The other run is the warm-up.
        before, after = (
            Path(folder, name).read_text().splitlines() for name in ("before", "figures")
        )

    def cpu(lines: list[str]) -> float:
        return sum(int(line.split()[0]) for line in lines[1:]) / 1e9

    return seconds, cpu(after) - cpu(before), int(after[0].split()[1]) / 1024


def write_log(path: Path, gigabytes: float, coloured: bool) -> int:
    prefix = f"\x1b[2m{PREFIX[:26]}\x1b[0m \x1b[32m INFO\x1b[0m ort: " if coloured else PREFIX
    block = "".join(f"{prefix}{line}\n" for line in ARENA_LINES * 1000).encode()
    with path.open("wb") as file:
        return sum(file.write(block) for _ in range(round(gigabytes * 1e9 / len(block))))
