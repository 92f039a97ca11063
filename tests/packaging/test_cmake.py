"""The ways a C++ project gets batchfit, and what it is told when a dependency is missing."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from manual_blocks import blocks_for
from workspace import WERROR, Workspace

PARENT_PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(parent LANGUAGES CXX)
add_subdirectory(../checkout batchfit)
add_executable(example ../checkout/examples/cpp/main.cpp)
target_link_libraries(example PRIVATE batchfit::batchfit)
"""


def disabled(*packages):
    return [f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON" for package in packages]


def build(workspace, sources, folder, *options):
    workspace.run("cmake", "-S", sources, "-B", folder, *options)
    workspace.run("cmake", "--build", folder)


def as_in_the_manual(heading, prefix):
    """The command that runs that section's block."""
    (block,) = (block for block in blocks_for("packaging") if block.heading == heading)
    script = re.sub(r"=PREFIX\b", f"={prefix}", block.text)
    return "sh", "-ec", f'PATH="{Path(sys.executable).parent}:$PATH"\n{script}'


def check_example(workspace, program):
    printed = dict(line.split(": ", 1) for line in workspace.run(program).splitlines())
    assert (printed["largest"], printed["safe"]) == ("200", "180")
    assert int(printed["tuned"]) in range(8, 181, 8)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The package in `moved` and a copy of the examples, with the checkout gone."""
    workspace = Workspace(tmp_path_factory.mktemp("installed"))
    folder = workspace.checkout / "build"
    build(workspace, workspace.checkout, folder, WERROR, *disabled("Python", "GTest"))
    workspace.run("cmake", "--install", folder, "--prefix", workspace.folder / "staged")
    prefix = (workspace.folder / "staged").rename(workspace.folder / "moved")
    examples = shutil.copytree(workspace.checkout / "examples", workspace.folder / "examples")
    workspace.delete_checkout()
    return workspace, prefix, examples


def test_install_gives_the_command_and_a_relocatable_package(installed):
    workspace, prefix, examples = installed
    example = examples / "cpp"
    workspace.check_command(prefix / "bin/batchfit")
    options = disabled("fmt", "nlohmann_json", "CLI11")
    build(workspace, example, example / "build", f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    check_example(workspace, example / "build/example")
    cache = f"BATCHFIT_CACHE_DIR={workspace.folder / 'answers'}"
    first, second = (workspace.run("env", cache, example / "build/service") for _ in range(2))
    assert "from the cache" not in first
    assert re.match(r"Serving batches of \d+.*from the cache", second, re.DOTALL)


@pytest.mark.parametrize("block", blocks_for("cmake"), ids=str)
def test_the_manuals_cmake_lines_link_a_program(block, installed):
    workspace, prefix, examples = installed
    project = workspace.folder / f"project-{block.line}"
    project.mkdir()
    start = "cmake_minimum_required(VERSION 3.22)\nproject(app LANGUAGES CXX)\n"
    program = f"add_executable(app {examples}/cpp/main.cpp)\n"
    (project / "CMakeLists.txt").write_text(start + program + block.text)
    build(workspace, project, project / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    check_example(workspace, project / "build/app")


def test_a_libtorch_loop_is_tuned_and_then_learns(installed):
    workspace, prefix, _ = installed
    output = workspace.run("env", "OMP_NUM_THREADS=1", *as_in_the_manual("LibTorch", prefix))
    printed = dict(line.split(": ", 1) for line in output.splitlines() if ": " in line)
    # A sample's activations alone take half a MiB of the 768.
    assert 1 <= int(printed["fastest"]) <= int(printed["safe"]) < 1536
    assert float(printed["last loss"]) < float(printed["first loss"])


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_the_cuda_example_compiles_and_links(installed):
    workspace, prefix, _ = installed
    done = workspace.attempt("env", "CUDA_VISIBLE_DEVICES=", *as_in_the_manual("CUDA", prefix))
    assert (workspace.folder / "build/cuda/smooth").exists(), done.stderr
    assert done.returncode == 1
    assert "CUDA" in done.stderr


def test_add_subdirectory_gives_the_library_and_installs_nothing(workspace):
    parent = workspace.folder / "parent"
    parent.mkdir()
    (parent / "CMakeLists.txt").write_text(PARENT_PROJECT)
    folder = workspace.checkout / "build"
    build(workspace, parent, folder, WERROR, *disabled("CLI11"))
    check_example(workspace, folder / "example")

    workspace.run("cmake", "--install", folder, "--prefix", workspace.folder / "prefix")
    assert not (workspace.folder / "prefix").exists()


def test_one_error_names_every_missing_package(workspace):
    missing = disabled("fmt", "nlohmann_json", "PCRE2", "CLI11", "GTest", "rapidcheck")
    options = ["-DBATCHFIT_FETCH_DEPENDENCIES=OFF", "-DBATCHFIT_BUILD_TESTS=ON", *missing]
    done = workspace.attempt("cmake", "-S", workspace.checkout, "-B", "build", *options)
    assert done.returncode != 0
    assert done.stderr.count("CMake Error") == 1
    assert (
        "apt-get install libfmt-dev nlohmann-json3-dev libpcre2-dev libcli11-dev "
        "libgtest-dev libgmock-dev librapidcheck-dev\n"
    ) in done.stderr
