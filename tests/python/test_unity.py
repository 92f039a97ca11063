"""A folder compiles as one unit, so a file's private names are seen by the files after it.

Two types or constants of one name stop the build. Two functions overload in silence, and a call
may then reach one of them in the unity build and the other without it.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NOT_CODE = re.compile(r"""//[^\n]*|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\])'""", re.S)
UNNAMED_NAMESPACE = re.compile(r"^namespace \{$.*?^\}  // namespace$", re.S | re.M)
# clang-format starts a function at the margin.
FUNCTION = re.compile(r"^(?!using|template)[\w\[][^(=\n]*[ &*]([a-z]\w*)\(", re.M)


def private_functions(text):
    return set(FUNCTION.findall(NOT_CODE.sub("", "".join(UNNAMED_NAMESPACE.findall(text)))))


def clashes(sources, declared):
    """Yield each private function that another file has too, or takes from a header."""
    private = {file: private_functions(text) for file, text in sources.items()}
    for file, text in sources.items():
        called = set(re.findall(r"(?<![\w.>:])(\w+)\(", NOT_CODE.sub("", text)))
        for owner in sorted(sources.keys() - {file}):
            for name in sorted(private[owner] & (private[file] | (called & declared))):
                yield f"{name} of {owner} is seen in {file}"


def test_no_private_function_overloads_another_files():
    def read(*patterns):
        files = [file for pattern in patterns for file in ROOT.glob(pattern)]
        return {file.relative_to(ROOT): file.read_text(encoding="utf-8") for file in files}

    headers = read("include/**/*.hpp", "src/**/*.hpp", "tests/cpp/*.hpp").values()
    declared = {name for text in headers for name in FUNCTION.findall(NOT_CODE.sub("", text))}
    sources = read("src/**/*.cpp", "tests/cpp/*.cpp")
    assert sum(len(private_functions(text)) for text in sources.values()) > 300
    found = []
    for folder in sorted({file.parent for file in sources}):
        found += clashes(
            {file: sources[file] for file in sources if file.parent == folder}, declared
        )
    assert found == []


@pytest.mark.parametrize(
    ("other", "clash"),
    [
        ("namespace {\nint half(double value) { return 1; }\n}  // namespace", True),
        ("int one() { return twice(1); }", True),
        ("int one() { return a.twice(1) + b->twice(1); }  // twice(1)", False),
    ],
)
def test_a_clash_is_found(other, clash):
    own = "namespace {\nint half(int value);\nstd::string twice(int value);\n}  // namespace"
    assert any(clashes({"a.cpp": own, "b.cpp": other}, declared={"twice"})) == clash
