"""What MicroBatcher adds to a training step in which nothing fails.

    python benchmarks/micro_batcher.py
    torchrun --nproc-per-node 2 benchmarks/micro_batcher.py

Steps with and without it alternate, and the figure is the median of their ratios.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch_models import MODELS

from batchfit.torch import MicroBatcher


def timed(step: Callable[[], None]) -> float:
    started = time.perf_counter()
    step()
    return time.perf_counter() - started


def row(name: str, size: int, pairs: int) -> str:
    network, input_fn = MODELS[name]()
    model = torch.nn.parallel.DistributedDataParallel(network) if dist.is_initialized() else network
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    batcher, batch = MicroBatcher(model), input_fn(size)

    def plain() -> None:
        optimizer.zero_grad()
        model(**batch)["loss"].backward()
        optimizer.step()

    def guarded() -> None:
        optimizer.zero_grad()
        batcher.backward(lambda part: model(**part)["loss"], batch)
        optimizer.step()

    for step in (plain, guarded) * 3:
        step()
    rounds = [
        {step: timed(step) for step in ((plain, guarded), (guarded, plain))[index % 2]}
        for index in range(pairs)
    ]
    costs = sorted(seconds[guarded] / seconds[plain] - 1 for seconds in rounds)
    # The order statistics that hold a median with 95% confidence.
    low = max(0, int(pairs / 2 - 0.98 * pairs**0.5))
    usual = statistics.median(seconds[plain] for seconds in rounds)
    return (
        f"{name:<11}{usual * 1000:>7.0f} ms{statistics.median(costs):>+9.2%}"
        f"   {costs[low]:+.2%} to {costs[-1 - low]:+.2%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", default=["resnet18", "distilbert"])
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--pairs", type=int, default=150)
    given = parser.parse_args()
    if dist.is_torchelastic_launched():
        dist.init_process_group("gloo")
    rows = [row(name, given.batch_size, given.pairs) for name in given.models]
    if not dist.is_initialized() or dist.get_rank() == 0:
        print("model            step     cost   95% interval", *rows, sep="\n")
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
