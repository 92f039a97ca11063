"""Keeps torch.compile's work out of the timings, and the search out of its caches."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# At its default of 8, a model that is compiled for each size would run the later ones uncompiled.
_RECOMPILE_LIMIT = 256


def compilations() -> int:
    """A number that changes whenever something is compiled."""
    counts = getattr(sys.modules.get("torch._dynamo.convert_frame"), "FRAME_COMPILE_COUNTER", {})
    return sum(counts.values())


@contextmanager
def compiler_sandbox() -> Iterator[None]:
    config = sys.modules.get("torch._dynamo.config")
    limit = getattr(config, "recompile_limit", _RECOMPILE_LIMIT)
    raised = config is not None and limit < _RECOMPILE_LIMIT
    before = compilations()
    if raised:
        config.recompile_limit = _RECOMPILE_LIMIT  # type: ignore[union-attr]
    try:
        yield
    finally:
        if raised:
            config.recompile_limit = limit  # type: ignore[union-attr]
        # Having seen many sizes, it would give the real run other kernels than it gets alone.
        if compilations() != before:
            torch.compiler.reset()
