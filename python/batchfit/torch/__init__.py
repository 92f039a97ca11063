"""Batch sizes for PyTorch models. A search leaves the model and the random state as they were."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch

from batchfit._core import Result
from batchfit._harness import Goal
from batchfit.torch._estimate import Estimate, estimate
from batchfit.torch._job import Job

__all__ = ["Estimate", "estimate", "find_max", "tune"]


def find_max(
    model: torch.nn.Module,
    input_fn: Callable[[int], Any] | None = None,
    *,
    dataset: Any = None,
    dataloader_kwargs: Mapping[str, Any] | None = None,
    mode: Literal["train", "infer"] | None = None,
    optimizer: torch.optim.Optimizer | None = None,
    loss_fn: Callable[..., torch.Tensor] | None = None,
    step: Callable[[Any], object] | None = None,
    eval_step: Callable[[Any], object] | None = None,
    scheduler: object = None,
    scaler: object = None,
    device: torch.device | str | None = None,
    trace: bool | Literal["auto"] = "auto",
    **options: Any,
) -> Result:
    """Find the largest batch size that is safe for `model`.

    Batches come from `input_fn(n)`, which returns the model's arguments, or from `dataset` through
    a DataLoader with `dataloader_kwargs`.

    The built-in step trains with `optimizer` (AdamW by default) on the loss in the model's outputs
    or on `loss_fn`; with `mode="infer"` it runs forward without gradients. `step(batch)` replaces
    it with your own, and gets the size itself if there is no source of batches. `eval_step(batch)`
    runs, untimed, between the training steps of each trial.

    PyTorch's optimizers, schedulers and scalers of this model are found and restored; pass any
    other kind as `optimizer`, `scheduler` or `scaler`. `trace` says whether to predict memory under
    fake tensors; "auto" does where that saves time. `options` are those of `batchfit.find_max`.
    """
    return _search("max", **locals())


def tune(
    model: torch.nn.Module,
    input_fn: Callable[[int], Any] | None = None,
    *,
    dataset: Any = None,
    dataloader_kwargs: Mapping[str, Any] | None = None,
    mode: Literal["train", "infer"] | None = None,
    optimizer: torch.optim.Optimizer | None = None,
    loss_fn: Callable[..., torch.Tensor] | None = None,
    step: Callable[[Any], object] | None = None,
    eval_step: Callable[[Any], object] | None = None,
    scheduler: object = None,
    scaler: object = None,
    device: torch.device | str | None = None,
    trace: bool | Literal["auto"] = "auto",
    **options: Any,
) -> Result:
    """Find the smallest safe batch size within `tolerance` of the best throughput.

    Takes the arguments of `find_max`. Making and loading batches counts as part of a step;
    compiling does not.
    """
    return _search("tune", **locals())


def _search(goal: Goal, options: dict[str, Any], **parts: Any) -> Result:
    job = Job(**parts)
    if options.get("cache_key"):
        options["cache_key"] = f"{options['cache_key']}\n{job.fingerprint(options).key}"
    return job.search(goal, options)
