"""Builds and drives nvml_stand_in.c, for the tests and the benchmarks."""

import importlib.metadata
import subprocess
from pathlib import Path

GPU = {
    "name": "Stand-in 8G",
    "total": 8300,
    "used": 0,
    "busy": 95,
    "memory_busy": 75,
    "celsius": 61,
    "milliwatts": 180_500,
    "millijoules": 7_000_000,
    "core_mhz": 1800,
    "memory_mhz": 9500,
    "reasons": 1,
}


def build(library: Path, *flags: str, compiler: str = "cc") -> Path:
    files = importlib.metadata.files("nvidia-nvml-dev") or []
    header = next(Path(file.locate()) for file in files if file.name == "nvml.h")
    source = Path(__file__).with_suffix(".c")
    options = ["-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-Werror", *flags]
    subprocess.run(
        [compiler, *options, "-isystem", header.parent, source, "-o", library], check=True
    )
    return library


class StandIn:
    """Its state is a file, to which a workload in any process appends. Memory is in MiB."""

    def __init__(self, library: Path, file: Path, *gpus: dict[str, object]) -> None:
        self.file = file
        self.environment = {"BATCHFIT_NVML_LIBRARY": str(library), "NVML_STAND_IN": str(file)}
        file.write_text(f"count {sum('parent' not in gpu for gpu in gpus)}\n")
        for index, gpu in enumerate(gpus):
            self.set(index, **{**GPU, "uuid": f"GPU-{index}abc-def", **gpu})

    def set(self, index: int = 0, **values: object) -> None:
        lines = [f"{index}.{key} {value}\n" for key, value in values.items() if value is not None]
        with self.file.open("a") as file:
            file.write("".join(lines))
