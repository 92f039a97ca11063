import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import batchfit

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


def test_the_stubs_list_what_the_classes_have():
    stubs = ast.parse(Path(batchfit.__file__).with_name("_core.pyi").read_text())
    classes = {node.name: node for node in stubs.body if isinstance(node, ast.ClassDef)}
    for name in ("Measurement", "Trial", "Result", "SizeSummary", "Finding", "Plan"):
        owners = [classes[name], *(classes[base.id] for base in classes[name].bases)]
        declared = {item.name for owner in owners for item in owner.body if item.name[0] != "_"}
        assert declared == {member for member in dir(getattr(batchfit, name)) if member[0] != "_"}
