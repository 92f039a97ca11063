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


def test_the_command_lines_page_is_current(cli):
    assert (ROOT / "docs/cli.md").read_text() == cli("man", "--markdown").stdout, "make reference"
