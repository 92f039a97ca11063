"""How the time and memory of reading grow, from an input of the usual size to ten times that."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from installed import BATCHFIT
from overhead import ARENA_LINES, PREFIX

ONE_RUN = ["sweep", "--batch-sizes=1", "--repeats=1", "--quiet", "--json"]
RATE = r"--rate-regex=([\d.]+) items/s"


@dataclass(frozen=True)
class Case:
    name: str
    usual: int
    unit: str
    #: Writes an input of that many units in a folder, and returns the arguments that read it.
    prepare: Callable[[Path, int], list[str]]


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float


def table(folder: Path, sizes: int) -> list[str]:
    rows = [
        f"{size},{1200 / (40 + size % 17):.2f},1200,{40 + size % 17 + run / 10},95,180.5,0\n"
        for size in range(1, sizes + 1)
        for run in range(5)
    ]
    header = "BatchSize,TotalTime_s,Segments,Throughput_seg_s,AvgGPU_Pct,AvgPower_W,ExitCode\n"
    (folder / "batch_results.csv").write_text(header + "".join(rows))
    return ["report", "."]


def result(folder: Path, sizes: int) -> list[str]:
    with (folder / "saved.json").open("w") as file:
        command = [str(BATCHFIT), *table(folder, sizes), "--json"]
        subprocess.run(command, cwd=folder, stdout=file, stderr=subprocess.DEVNULL, check=True)
    return ["report", "saved.json"]


def telemetry(folder: Path, samples: int) -> list[str]:
    rows = [
        f"2026-01-31 {n // 36000:02}:{n // 600 % 60:02}:{n % 600 / 10:06.3f},95,7900,68,180.5\n"
        for n in range(samples)
    ]
    header = "Timestamp,GPU_Util,Memory_Used_MB,Temp_C,Power_W\n"
    (folder / "batch_1_gpu.csv").write_text(header + "".join(rows))
    return table(folder, 1)


def jobs(folder: Path, count: int) -> list[str]:
    """The journal says that each has succeeded, so none runs."""
    commands = [f"true --input clips/{n}.wav --output results/{n}.csv" for n in range(count)]
    (folder / "jobs.txt").write_text("".join(f"j{n}: {c}\n" for n, c in enumerate(commands)))
    with (folder / ".batchfit-jobs.jsonl").open("w") as journal:
        for n, command in enumerate(commands):
            whole = f"cd {shlex.quote(str(folder.resolve()))} && {command}"
            entry = {"version": 1, "name": f"j{n}", "command": whole, "exit_code": 0}
            print(json.dumps(entry), file=journal)
    return ["jobs", "--resume", "--quiet", "jobs.txt"]


def printing(folder: Path, text: str) -> list[str]:
    (folder / "output").write_text(text + " 5 items/s\n")
    return [*ONE_RUN, RATE, "--from-env", "--", "cat", "output"]


def log(folder: Path, lines: int) -> list[str]:
    return printing(folder, "".join(f"{PREFIX}{ARENA_LINES[n % 4]}\n" for n in range(lines)))


def long_line(folder: Path, kilobytes: int) -> list[str]:
    return printing(folder, "0.1234567 " * 100 * kilobytes)


def profile(folder: Path, events: int) -> list[str]:
    node = {"cat": "Node", "name": "conv_kernel_time", "dur": 900, "args": {"op_name": "Conv"}}
    (folder / "events").write_text(json.dumps([node] * events + [{"name": "model_run"}]))
    return [*ONE_RUN, "--profile", "--from-env", "--", "cp", "events", "profile.json"]


def worker(folder: Path, messages: int) -> list[str]:
    (folder / "output").write_text("".join(f"@batchfit info key {n}\n" for n in range(messages)))
    script = "cat output; echo @batchfit ready; while read -r _; do echo @batchfit ok; done"
    return [*ONE_RUN, "--worker", "--", "sh", "-c", script]


CASES = [
    Case("Result", 100, "sizes of 5 runs", result),
    Case("Table", 100, "sizes of 5 runs", table),
    Case("Telemetry", 10_000, "samples", telemetry),
    Case("Job file and journal", 1_000, "jobs", jobs),
    Case("Log", 100_000, "lines", log),
    Case("One line of output", 1_000, "kB", long_line),
    Case("Profile", 10_000, "events", profile),
    Case("Worker", 10_000, "messages", worker),
]


def run_once(folder: Path, arguments: list[str]) -> Cost:
    # A child's peak starts at its parent's size, so the small GNU time stands between.
    command = ["time", "--format=%M", "--output=peak", str(BATCHFIT), *arguments]
    with (folder / "errors").open("w") as errors:
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{(folder / 'errors').read_text()}")
    return Cost(usage.ru_utime + usage.ru_stime, int((folder / "peak").read_text()) / 1024)


def measure(case: Case, counts: list[int], rounds: int) -> list[Cost]:
    """The least cost at each count. They take turns, so that drift cancels."""
    with tempfile.TemporaryDirectory() as root:
        folders = [Path(tempfile.mkdtemp(dir=root)) for _ in counts]
        inputs = [(f, case.prepare(f, count)) for f, count in zip(folders, counts, strict=True)]
        turns = [[run_once(*each) for each in inputs] for _ in range(rounds)]
    return [
        Cost(min(run.seconds for run in runs), min(run.mebibytes for run in runs))
        for runs in zip(*turns, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7, help="runs of each input")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the usual sizes")
    given = parser.parse_args()
    print("| Input | Usual size | CPU time | Ten times the size | Memory | Ten times the size |")
    print("|---|---|---|---|---|---|")
    for case in CASES:
        count = max(2, round(case.usual * given.scale))
        start, usual, large = measure(case, [1, count, 10 * count], given.rounds)
        seconds, mebibytes = usual.seconds - start.seconds, usual.mebibytes - start.mebibytes
        time = f"{(large.seconds - start.seconds) / seconds:.1f}x" if seconds > 0 else "-"
        more = large.mebibytes - start.mebibytes
        # A smaller amount is too near the allocator's own steps to divide by.
        memory = f"{more / mebibytes:.1f}x" if mebibytes >= 0.5 else f"{more:.1f} MiB"
        print(
            f"| {case.name} | {count:,} {case.unit} | {seconds * 1000:.0f} ms | {time} "
            f"| {max(mebibytes, 0):.1f} MiB | {memory} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
