"""Check `max` and `tune` on all-MiniLM-L6-v2 against fresh processes. Downloads the model."""

import json
import os
import subprocess
import sys
import time
from statistics import median
from typing import Any

from huggingface_hub import hf_hub_download
from installed import BATCHFIT

LIMIT = 2**30
TOKENS = 128

PLAIN_LOOP = """
import json, sys, time, numpy, onnxruntime
path, size, tokens, steps = sys.argv[1], *map(int, sys.argv[2:])
session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
ones = numpy.ones((size, tokens), numpy.int64)
feed = {"input_ids": ones, "attention_mask": ones, "token_type_ids": 0 * ones}
seconds = []
for _ in range(steps):
    started = time.perf_counter()
    outputs = session.run(None, feed)
    seconds.append(time.perf_counter() - started)
peak = next(int(row.split()[1]) for row in open("/proc/self/status") if "VmHWM" in row)
print(json.dumps([peak * 1024, seconds]))
"""


def search(goal: str, model: str, *options: str) -> tuple[dict[str, Any], float]:
    command = [str(BATCHFIT), goal, model, "--json", "--quiet"]
    command += [f"--dim=sequence_length={TOKENS}", f"--memory-limit={LIMIT}", *options]
    started = time.perf_counter()
    result = json.loads(subprocess.check_output(command))
    return result, time.perf_counter() - started


def run_fresh(model: str, size: int, steps: int) -> tuple[int, float]:
    """Return the peak in bytes and the median seconds of a run."""
    command = [sys.executable, "-c", PLAIN_LOOP, model, str(size), str(TOKENS), str(steps)]
    peak, seconds = json.loads(subprocess.check_output(command))
    return peak, median(seconds)


def main() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    largest, max_seconds = search("max", model, "--headroom=0")
    size = largest["batch_size"]
    peak, run_seconds = run_fresh(model, size, steps=20)
    larger = size * 5 // 4
    larger_peak, _ = run_fresh(model, larger, steps=3)
    tuned, tune_seconds = search("tune", model)

    print(
        f"max: {size}, in the time of {max_seconds / run_seconds:.1f} runs of {run_seconds:.2f} s"
    )
    print(f"20 runs at {size} peak at {peak / LIMIT:.1%} of the limit")
    print(f"3 runs at {larger} peak at {larger_peak / LIMIT:.1%} of the limit")
    print(
        f"tune: {tuned['batch_size']} (largest {tuned['max_batch_size']}), "
        f"in the time of {tune_seconds / run_seconds:.1f} runs at {size}"
    )


if __name__ == "__main__":
    main()
