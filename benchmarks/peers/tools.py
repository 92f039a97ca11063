"""How each tool is called: with its defaults, but no headroom, no tolerance and the same limit."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import torch
from torch.utils.data import DataLoader

import batchfit.torch
from peers.cases import Case, Inputs, Work
from peers.device import CUDA, Device

# By name, since the type checker's environment has no peers.
accelerate = import_module("accelerate")
batch_probe = import_module("batch_probe")
batchtune = import_module("batchtune")
lightning = import_module("lightning.pytorch")
logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.ERROR)

Tool = Callable[[Work], int]
# A dataset that limits no search. Its batches are made whole, by `collate_fn`.
SAMPLES: Any = range(10**6)


@dataclass(frozen=True)
class Run:
    # None if the tool raised.
    answer: int | None
    seconds: float
    crashes: int
    kept_model: bool
    kept_random_state: bool


def run(tool: Tool, case: Case, device: Device) -> Run:
    return device.run(case.capacity, _run_here, tool, case, device)


def _run_here(tool: Tool, case: Case, device: Device) -> Run:
    work = Work(case, device)
    before, started = work.state(), device.now()
    try:
        answer = tool(work)
    except Exception as error:
        logging.warning("%s on %s: %r", tool.__name__, case, error)
        answer = None
    seconds, crashes = device.now() - started, device.crashes()
    work.optimizer.zero_grad()
    model, random_state = work.state()
    return Run(answer, seconds, crashes, model == before[0], random_state == before[1])


def _batchfit_arguments(work: Work) -> dict[str, Any]:
    return {
        "model": work.model,
        "input_fn": work.inputs,
        "mode": work.case.mode,
        "optimizer": work.optimizer,
        "device": CUDA,
        "memory_limit": work.case.capacity,
        "headroom": 0,
    }


def batchfit_max(work: Work) -> int:
    return batchfit.torch.find_max(**_batchfit_arguments(work)).batch_size


def batchfit_tune(work: Work) -> int:
    return batchfit.torch.tune(**_batchfit_arguments(work), tolerance=0).batch_size


def batch_probe_max(work: Work) -> int:
    options = {"mode": work.case.mode, "headroom": 0, "device": CUDA, "verbose": False}
    return int(batch_probe.probe_batch_size(work.model, work.inputs, **options))


def accelerate_max(work: Work) -> int:
    """It wraps the real run, for which two steps stand here."""

    def two_steps(size: int) -> int:
        work.step(size)
        work.step(size)
        return size

    return int(accelerate.find_executable_batch_size(two_steps)())


class _LightningWork(lightning.LightningModule):  # type: ignore[name-defined,misc]
    def __init__(self, work: Work) -> None:
        super().__init__()
        self.work, self.model, self.batch_size = work, work.model, 2

    def training_step(self, inputs: Inputs) -> Any:
        return self.model(**inputs)["loss"]

    def validation_step(self, inputs: Inputs) -> None:
        self.model(**inputs)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.work.optimizer

    def train_dataloader(self) -> DataLoader[Any]:
        return DataLoader(SAMPLES, self.batch_size, collate_fn=lambda s: self.work.inputs(len(s)))

    def val_dataloader(self) -> DataLoader[Any] | list[object]:
        return [] if self.work.trains else self.train_dataloader()


def lightning_max(work: Work) -> int:
    trainer = lightning.Trainer(
        accelerator=work.device.home.type,
        devices=1,
        default_root_dir=work.device.folder,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    tuner = import_module("lightning.pytorch.tuner").Tuner(trainer)
    method = "fit" if work.trains else "validate"
    size = tuner.scale_batch_size(_LightningWork(work), method=method, mode="binsearch", margin=0)
    return int(size)


class Batch:
    """A batch where BatchTune expects one tensor."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __len__(self) -> int:
        return self.size

    def to(self, *_: object, **__: object) -> "Batch":
        return self


def collate(samples: list[int]) -> tuple[Batch, Batch]:
    return Batch(len(samples)), Batch(len(samples))


class _BatchTuneModel(torch.nn.Module):
    def __init__(self, work: Work) -> None:
        super().__init__()
        self.model, self.inputs = work.model, work.inputs

    def forward(self, batch: Batch) -> Any:
        return self.model(**self.inputs(batch.size))["loss"]


def _batchtune(search: Callable[..., int], work: Work) -> int:
    available = torch.cuda.mem_get_info(CUDA)[0] + torch.cuda.memory_reserved(CUDA)
    return search(
        _BatchTuneModel(work),
        work.optimizer,
        lambda loss, _: loss,
        SAMPLES,
        device=CUDA,
        device_safety_factor=work.case.capacity / available,
        system_reserve_factor=0,
        dataloader_kwargs={"collate_fn": collate},
    )


def batchtune_max(work: Work) -> int:
    return _batchtune(batchtune.find_max_batch_size, work)


def batchtune_best(work: Work) -> int:
    return _batchtune(batchtune.find_best_batch_size, work)


def suited_to(case: Case, tools: dict[str, Tool]) -> dict[str, Tool]:
    """BatchTune has no inference."""
    return {n: tool for n, tool in tools.items() if case.mode == "train" or n != "BatchTune"}
