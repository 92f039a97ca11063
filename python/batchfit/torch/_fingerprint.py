"""A cache key for all about a job that can change its memory or speed. Weights' values cannot."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType
from typing import TYPE_CHECKING, Any

import torch

from batchfit.torch._batches import form_of

if TYPE_CHECKING:
    from batchfit.torch._job import Job

_ALLOCATOR_VARIABLES = re.compile(r"PYTORCH_\w*(ALLOC_CONF|WATERMARK)|MALLOC_|CUBLAS_WORKSPACE")
_BOOKKEEPING = frozenset(vars(torch.nn.Module())) | {"name_or_path", "_name_or_path"}


def fingerprint(job: Job, sample: object) -> str:
    """A line for people, then a digest."""
    device = job.adapters[0]
    memory = device.memory()
    facts = [
        f"{job.mode} {form_of(sample)}",
        f"{device.describe()} {memory and memory.total_bytes}",
        *_environment(job.device),
        *(_value(function) for function in (job.loss_fn, job.step, job.eval_step)),
        *_optimizer(job.optimizer),
        str((job.batches.size, job.batches.workers, job.batches.backlog)),
    ]
    configs: set[int] = set()
    for module in job.modules:
        facts.extend(_module(module, configs))
        if job.mode is None:
            facts.append(str(module.training))
    text = re.sub(r"0x[0-9a-f]{6,}", "", "\n".join(facts))
    digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
    return f"{type(job.model).__name__}, {job.mode or 'own step'}, {device.describe()}\n{digest}"


def _environment(device: torch.device) -> Iterator[str]:
    yield f"torch {torch.__version__}"
    yield str(sorted(item for item in os.environ.items() if _ALLOCATOR_VARIABLES.match(item[0])))
    if torch.is_autocast_enabled(device.type):
        yield f"autocast {torch.get_autocast_dtype(device.type)}"
    backends: Any = torch.backends
    yield str(
        (
            backends.cuda.flash_sdp_enabled(),
            backends.cuda.mem_efficient_sdp_enabled(),
            backends.cuda.math_sdp_enabled(),
            backends.cuda.cudnn_sdp_enabled(),
            backends.cudnn.enabled,
            backends.cudnn.benchmark,
            backends.mkldnn.enabled,
            torch.are_deterministic_algorithms_enabled(),
            torch.get_default_dtype(),
        )
    )


def _optimizer(optimizer: torch.optim.Optimizer | None) -> Iterator[str]:
    yield _name(type(optimizer))
    for group in optimizer.param_groups if optimizer is not None else ():
        # A schedule moves the numbers. Only whether one is zero changes what is allocated.
        settings = {
            name: bool(value) if isinstance(value, float) else value
            for name, value in group.items()
            if isinstance(value, bool | int | float | str) and not name.endswith("lr")
        }
        yield f"{sum(parameter.numel() for parameter in group['params'])} {_value(settings)}"


def _module(module: torch.nn.Module, configs: set[int]) -> Iterator[str]:
    library = sys.modules.get(type(module).__module__.partition(".")[0])
    yield f"{_name(type(module))} {getattr(library, '__version__', '')} {module.extra_repr()}"
    yield _value(type(module).forward) + str(list(module._modules.keys()))
    for name, tensor in (*module._parameters.items(), *module._buffers.items()):
        if tensor is not None:
            yield f"{name} {form_of(tensor)} {tensor.stride()} {tensor.requires_grad}"
    for name, value in vars(module).items():
        if name in _BOOKKEEPING:
            continue
        if name == "config" and hasattr(value, "__dict__"):
            # Hugging Face keeps the attention implementation here, and shares it among layers.
            if id(value) not in configs:
                configs.add(id(value))
                yield _value({k: v for k, v in vars(value).items() if k not in _BOOKKEEPING})
        elif not isinstance(value, list | dict | set):  # Those are records more often than not.
            yield f"{name}={_value(value)}"


def _value(value: Any) -> str:
    if value is None or isinstance(value, bool | int | float | str | torch.dtype):
        return repr(value)
    if isinstance(value, torch.Tensor):
        return form_of(value)
    if isinstance(value, Mapping):
        return str(sorted((str(name), _value(item)) for name, item in value.items()))
    if isinstance(value, list | tuple):
        return str([_value(item) for item in value])
    if isinstance(value, partial):
        return _value((value.func, value.keywords))
    code = getattr(value, "__code__", value)
    if isinstance(code, CodeType):
        return f"{code.co_code.hex()} {code.co_names} {_value(code.co_consts)}"
    return _name(value if hasattr(value, "__qualname__") else type(value))


def _name(kind: Any) -> str:
    return str(kind.__qualname__)
