"""Markdown tables of medians with their spread."""

from collections.abc import Iterable, Sequence
from statistics import median


def spread(values: Iterable[float], form: str, unit: str = "") -> str:
    """The median, then the least and the most if they differ from it as printed."""
    ordered = sorted(values)
    if not ordered:
        return "-"
    least, middle, most = (format(v, form) for v in (ordered[0], median(ordered), ordered[-1]))
    return f"{middle}{unit}" if least == most else f"{middle}{unit} ({least} to {most})"


def count(flags: Iterable[bool]) -> str:
    listed = list(flags)
    return f"{sum(listed)} of {len(listed)}"


def print_head(title: str, columns: Sequence[str]) -> None:
    print(f"\n{title}\n")
    print_row(columns)
    print("|---" * len(columns) + "|", flush=True)


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
