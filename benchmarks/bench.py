"""Run batchfit and its peers in turn, and print the tables of docs/benchmarks.md."""

import argparse
import os
import tempfile
import warnings
from importlib.metadata import version
from itertools import product
from pathlib import Path

import curves
from thermal_model import generated_machine
from torch_memory import NAMES

import thermal

TABLES = ["largest", "fastest", "replayed", "temperature", "overhead"]
TOOLS = ["batchfit", "batch-probe", "Lightning", "BatchTune", "Accelerate"]
# Short sequences and small images let hundreds fit, as on a GPU, in a time that a CPU can afford.
TOKENS = 16


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--tables", nargs="+", choices=TABLES, default=TABLES)
    add("--curves", type=Path, metavar="FOLDER", help="recorded curves; else generated ones")
    add("--machines", type=Path, metavar="CSV", help="machines to simulate; else generated ones")
    add("--models", nargs="+", choices=[*NAMES, "onnx"], default=[*NAMES, "onnx"])
    add("--modes", nargs="+", choices=["train", "infer"], default=["train", "infer"])
    add("--rooms", nargs="+", type=int, default=[160, 320], metavar="MIB", help="halved to infer")
    add("--tools", nargs="+", choices=TOOLS, default=TOOLS, help="for the largest batch")
    add("--repeats", type=int, default=1, help="searches by each tool of each PyTorch case")
    add("--short", action="store_true", help="leave out the two long cases of the largest batch")
    given = parser.parse_args()
    if given.curves and not curves.recorded_step_times(given.curves):
        parser.error(f"{given.curves} holds no CSV file with curves")
    if given.machines and not given.machines.is_file():
        parser.error(f"{given.machines} is not a file")
    if min(given.repeats, *given.rooms) < 1:
        parser.error("--repeats and --rooms must be at least 1")
    return given


def main() -> None:
    given = parse()
    # Set before PyTorch loads. One thread keeps CPU time meaningful, and forking safe.
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ["TRANSFORMERS_VERBOSITY"] = "error"
    warnings.simplefilter("ignore")
    from peers import costs, fastest, largest, replayed, temperature
    from peers.cases import Case
    from peers.device import Device

    def cases(rooms: list[int]) -> list[Case]:
        models = [model for model in given.models if model in NAMES]
        return [
            Case(model, mode, room if mode == "train" else room // 2, TOKENS)
            for model, mode, room in product(models, given.modes, rooms)
        ]

    long = [Case("gpt2", "train", 2560, 64), Case("distilbert", "infer", 1024, 64)]
    long = [] if given.short else long
    long = [case for case in long if case.model in given.models and case.mode in given.modes]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BATCHFIT_CACHE_DIR"] = f"{folder}/cache"
        device = Device(Path(folder))
        print(", ".join(f"{name} {version(name)}" for name in (*TOOLS, "torch")), end=", on ")
        print("the GPU" if device.is_real else "the emulated device", flush=True)
        if "largest" in given.tables:
            largest.print_tables(cases(given.rooms) + long, device, given.tools, given.repeats)
        if "fastest" in given.tables:
            onnx = "onnx" in given.models
            fastest.print_table(cases(given.rooms[:1]), device, given.repeats, onnx=onnx)
        if "replayed" in given.tables:
            recorded = curves.recorded_step_times(given.curves) if given.curves else None
            replayed.print_table(recorded or curves.generated_step_times(40), device)
        if "temperature" in given.tables:
            machines = thermal.read_machines(given.machines) if given.machines else None
            temperature.print_table(machines or [generated_machine(seed) for seed in range(6)])
        if "overhead" in given.tables:
            costs.print_table(Path(folder))


if __name__ == "__main__":
    main()
