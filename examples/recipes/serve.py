"""Stands in for a model server: a batch takes 4 ms, and 0.5 ms and 1 MiB for each request."""

import argparse
import os
import time

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=os.environ.get("BATCH"))
parser.add_argument("--forever", action="store_true")
arguments = parser.parse_args()

activations = b"\1" * (arguments.batch * 2**20)
while True:
    time.sleep(0.004 + 0.0005 * arguments.batch)
    print(f"served {arguments.batch}")
    if not arguments.forever:
        break
