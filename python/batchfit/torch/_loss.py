"""Finds something to call backward() on, in whatever a model returns."""

from collections.abc import Mapping

import torch

from batchfit.torch._nested import tensors_in


def loss_in(outputs: object) -> torch.Tensor:
    named = outputs.get("loss") if isinstance(outputs, Mapping) else getattr(outputs, "loss", None)
    source = outputs if named is None else named
    if not any(True for _ in tensors_in(source)) and hasattr(source, "__dict__"):
        source = vars(source)
    learning = [tensor for tensor in tensors_in(source) if tensor.requires_grad]
    if not learning:
        raise TypeError(
            f"Cannot extract a loss from the model's output, a {type(outputs).__name__}: it holds "
            "no tensor that needs a gradient. Pass loss_fn=, return a loss from the model, or use "
            "mode='infer'."
        )
    # Some models return (logits, loss), and detection models the terms of their loss one by one.
    if scalars := [tensor for tensor in learning if tensor.dim() == 0]:
        return sum(scalars[1:], scalars[0])
    return _as_scalar(learning[0])


def checked_loss(loss: object) -> torch.Tensor:
    """What the user's `loss_fn` returned."""
    if not isinstance(loss, torch.Tensor):
        raise TypeError(
            f"`loss_fn` returned {type(loss).__name__}. Return the loss as a tensor, without "
            ".item()."
        )
    if not loss.requires_grad:
        raise TypeError(
            "The loss from `loss_fn` does not depend on any trainable parameter. Compute it from "
            "the model's outputs, without .detach()."
        )
    return _as_scalar(loss)


def lacks_labels(outputs: object) -> bool:
    """Whether the model can compute its own loss, and was given nothing to do it with."""
    return getattr(outputs, "loss", True) is None


def _as_scalar(tensor: torch.Tensor) -> torch.Tensor:
    real = tensor.real if tensor.is_complex() else tensor
    return real if real.dim() == 0 else real.mean()
