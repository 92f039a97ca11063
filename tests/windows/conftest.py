"""Runs the Windows build under Wine, in a prefix of its own."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import nvml_stand_in
import pytest

BUILD = Path(__file__).parents[2] / "build" / "windows"


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture(scope="session")
def wine_environment():
    environment = os.environ | {
        "WINEPREFIX": str(BUILD / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;winemenubuilder.exe=",
        "LC_ALL": "C.UTF-8",
        "DISPLAY": "",
    }
    (BUILD / "wine").mkdir(exist_ok=True)
    # Wine's services would otherwise start inside a test, and hold its pipes open.
    quietly = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    subprocess.run(["wineserver", "--persistent=300"], env=environment, **quietly)
    subprocess.run(["wine", "wineboot"], env=environment, check=True, **quietly)
    yield environment
    subprocess.run(["wineserver", "--kill"], env=environment)


@pytest.fixture(scope="session")
def nvml_dll(tmp_path_factory):
    library = tmp_path_factory.mktemp("nvml") / "nvml.dll"
    return nvml_stand_in.build(
        library, "-DNVML_LIB_EXPORT", compiler="x86_64-w64-mingw32-gcc-posix"
    )


class Wine:
    """Runs batchfit.exe in a folder with an awkward name. `stand-in` is on its PATH."""

    def __init__(self, place, environment):
        self.prefix = BUILD / "wine"
        self.folder = place / "é я 音"
        self.programs = place / "programs"
        self.folder.mkdir()
        self.programs.mkdir()
        (self.programs / "stand-in.exe").symlink_to(BUILD / "batchfit_stand_in.exe")
        self.env = environment | {
            "WINEPATH": windows_path(self.programs),
            "BATCHFIT_LOCK_DIR": str(place),
            "BATCHFIT_CACHE_DIR": windows_path(place / "cache"),
        }

    def line(self, *arguments):
        return ["wine", str(BUILD / "batchfit.exe"), *map(str, arguments)]

    def start(self, *arguments, **options):
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        return subprocess.Popen(
            self.line(*arguments), cwd=self.folder, env=self.env, **streams | options
        )

    def __call__(self, *arguments):
        with self.start(*arguments) as process:
            try:
                stdout, stderr = process.communicate(timeout=120)
            finally:
                process.kill()
        return subprocess.CompletedProcess(
            arguments, process.returncode, stdout.decode(), stderr.decode()
        )

    def json(self, subcommand, *arguments):
        done = self(subcommand, "--json", *arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def add_batch_file(self, name, *lines):
        (self.programs / f"{name}.cmd").write_text("\r\n".join(["@echo off", *lines, ""]))


@pytest.fixture
def wine(tmp_path, wine_environment):
    return Wine(tmp_path, wine_environment)


@pytest.fixture
def gpu(wine, nvml_dll):
    """One NVIDIA GPU, whose library lies where older drivers put it."""
    folder = BUILD / "wine/drive_c/Program Files/NVIDIA Corporation/NVSMI"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(nvml_dll, folder)
    stand_in = nvml_stand_in.StandIn(nvml_dll, wine.programs / "gpu.txt", {})
    wine.env["NVML_STAND_IN"] = windows_path(stand_in.file)
    yield stand_in
    shutil.rmtree(folder)
