import subprocess
import zipfile

from conftest import BUILD


def test_the_cpp_tests_pass(wine_environment):
    ctest = ["ctest", "--test-dir", BUILD, "--output-on-failure", "--no-tests=error", "-j2"]
    done = subprocess.run(
        ctest, env=wine_environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


def test_the_archive_holds_a_command_that_runs_alone(wine):
    pack = [
        "sh",
        BUILD.parents[1] / "scripts/pack-command.sh",
        BUILD,
        "windows-x86_64",
        wine.folder,
    ]
    subprocess.run(pack, env=wine.env | {"RUNNER": "wine"}, check=True)
    name = wine("--version").stdout.strip().replace(" ", "-") + "-windows-x86_64"
    with zipfile.ZipFile(wine.folder / f"{name}.zip") as archive:
        files = {file for file in archive.namelist() if not file.endswith("/")}
    assert files == {f"{name}/bin/batchfit.exe", f"{name}/share/doc/batchfit/LICENSE"}
