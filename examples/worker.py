"""A batchfit worker: it loads once, then runs a step for each request.

Run it with: batchfit tune --memory-limit 256MiB --worker -- python examples/worker.py
"""

import sys

import numpy as np


def main() -> None:
    weights = np.random.default_rng(0).standard_normal((2, 1024, 1024), dtype=np.float32)
    print("@batchfit ready", flush=True)

    for request in sys.stdin:
        batch_size = int(request.split()[1])
        try:
            batch = np.ones((batch_size, 16, 1024), dtype=np.float32).reshape(-1, 1024)
            np.maximum(batch @ weights[0], 0) @ weights[1]
        except MemoryError as error:
            print(f"@batchfit error MemoryError: {error}", flush=True)
        else:
            print("@batchfit ok", flush=True)


if __name__ == "__main__":
    main()
