"""Time an epoch of fine-tuning with a length table, and with one worst-case batch size.

    python benchmarks/lengths.py [--text FILE] [--samples N] [--room MIB]

The samples are the paragraphs of FILE, by default of Python's language reference.
"""

import argparse
import os
import random
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers
from torch.utils.data import BatchSampler, DataLoader
from torch_memory import MEBIBYTE, resident

import batchfit.torch

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def paragraphs(file: Path | None, count: int) -> list[str]:
    text = file.read_text("utf-8-sig") if file else "\n\n".join(topics.values())
    found = sorted({" ".join(part.split()) for part in text.split("\n\n")} - {""})
    return random.Random(0).sample(found, min(count, len(found)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--text", type=Path)
    parser.add_argument("--samples", type=int, default=600)
    parser.add_argument("--room", type=int, default=768, help="MiB for gradients and activations")
    given = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    data: Any = [
        {**tokenizer(text, truncation=True, max_length=256), "labels": index % 2}
        for index, text in enumerate(paragraphs(given.text, given.samples))
    ]
    collate = transformers.DataCollatorWithPadding(tokenizer)
    weights = sum(parameter.nbytes for parameter in model.parameters())
    limit = resident("VmRSS") + 3 * weights + given.room * MEBIBYTE

    def step(batch: Any) -> None:
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()

    def epoch(name: str, batches: Iterable[list[int]]) -> float:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        started, tokens = time.perf_counter(), []
        for batch in DataLoader(data, batch_sampler=batches, collate_fn=collate):
            step(batch)
            tokens.append(batch["input_ids"].numel())
        seconds, peak = time.perf_counter() - started, resident("VmHWM") / limit
        print(f"{name:<24}{len(tokens):>6}{sum(tokens):>9}{peak:>8.1%}{seconds:>9.1f}", flush=True)
        return seconds

    started = time.perf_counter()
    table = batchfit.torch.find_max_by_length(
        model,
        dataset=data,
        dataloader_kwargs={"collate_fn": collate},
        step=step,
        memory_limit=limit,
    )
    lengths, worst = table.sample_lengths or [], table[max(table)]
    print(f"{table}, found in {time.perf_counter() - started:.0f} s")
    print(f"{len(data)} samples, {sum(lengths)} tokens, a limit of {limit // MEBIBYTE} MiB")
    print("batches                  steps   tokens    peak  seconds")
    plain = epoch("one size", BatchSampler(range(len(data)), worst, drop_last=False))
    grouped = epoch(
        "one size, like lengths",
        batchfit.torch.LengthBatchSampler(dict.fromkeys(table, worst), lengths),
    )
    ours = epoch("length table", batchfit.torch.LengthBatchSampler(table))
    print(f"The table is {plain / ours:.2f} and {grouped / ours:.2f} times as fast.")


if __name__ == "__main__":
    # It makes resident memory repeatable, and glibc reads it only as a process starts.
    if "MALLOC_MMAP_THRESHOLD_" not in os.environ:
        os.execve(sys.executable, sys.orig_argv, {**os.environ, "MALLOC_MMAP_THRESHOLD_": "131072"})
    main()
