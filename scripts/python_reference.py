"""Print docs/python.md, from the signatures and docstrings of the installed package."""

import re
from collections.abc import Iterator

from public_interface import MODULES, Item, items_of

INTRODUCTION = """<!-- 'make reference' writes this page from the docstrings. -->
# Python reference

Every public name. The package is typed, so an editor shows the annotations that are left out here.
`**options` are the [options](options.md#options), and results have
[these fields](options.md#result)."""
GUIDES = {
    "batchfit": "[functions](libraries.md), [drop-ins](migration.md), [temperature](thermal.md)",
    "batchfit.torch": "[PyTorch](pytorch.md), [lengths](lengths.md), [guards](guards.md)",
    "batchfit.lightning": "[Lightning](lightning.md)",
    "batchfit.transformers": "[Transformers](transformers.md)",
}


def _prose(doc: str) -> str:
    # A dataclass without a docstring gets its signature for one.
    return "" if re.fullmatch(r"\w+\(.*\)", doc) else doc


def _member(item: Item) -> str:
    line = f"- `{item.name.partition('.')[2]}{item.parameters}`"
    return f"{line}: {' '.join(item.doc.split())}" if item.doc else line


def _entry(item: Item, members: list[Item]) -> Iterator[str]:
    yield f"### {item.name}"
    named = {member.name.partition(".")[2]: member for member in members}
    public = [member for name, member in named.items() if not name.startswith("_")]
    attributes = [name for name, member in named.items() if not member.parameters + member.doc]
    parameters = named.get("__init__", item).parameters
    # A record's constructor only repeats its fields.
    if parameters and not (attributes and parameters.startswith(f"({attributes[0]}, ")):
        yield f"`{item.name}{parameters}`"
    yield " ".join(filter(None, [_prose(item.doc), f"A `{item.bases[0]}`." if item.bases else ""]))
    if attributes:
        yield "Attributes: " + ", ".join(f"`{name}`" for name in attributes) + "."
    yield "\n".join(_member(member) for member in public if member.parameters or member.doc)


def render() -> str:
    parts = [INTRODUCTION]
    for module in MODULES:
        parts += [f"## {module}", f"Guides: {GUIDES[module]}."]
        items = list(items_of(module))
        # Functions first, since a reader starts from those.
        for item in sorted(items, key=lambda item: not item.parameters):
            if "." not in item.name and not item.name.startswith("_"):
                members = [other for other in items if other.name.startswith(f"{item.name}.")]
                parts += _entry(item, members)
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    print(render(), end="")
