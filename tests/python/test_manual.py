import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TEXT = "\n".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize("source", re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL))
def test_python_examples_run_and_print(source, tmp_path):
    assert subprocess.check_output([sys.executable, "-c", source], cwd=tmp_path).strip()


def test_the_training_example_runs():
    output = subprocess.check_output([sys.executable, ROOT / "examples/torch_training.py"])
    assert re.search(rb"Use batch size \d+.*Loss after one epoch: \d", output, re.DOTALL)


@pytest.mark.parametrize(
    "subcommand", ["tune", "sweep", "report", "compare", "threads", "govern", "jobs"]
)
def test_every_flag_is_documented(subcommand, cli):
    for flag in set(
        re.findall(r"--([a-z-]+)", cli(subcommand, "--help").stdout.split("Examples")[0])
    ):
        assert f"--{flag}" in TEXT or f"`{flag.replace('-', '_')}`" in TEXT, flag
