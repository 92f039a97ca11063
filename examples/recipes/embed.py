"""Embed a corpus, one text to a line, at the fastest batch size.

Usage: python embed.py corpus.txt embeddings.npy
"""

import random
import sys
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer

import batchfit

NAME = "sentence-transformers/all-MiniLM-L6-v2"
model = SentenceTransformer(NAME)
texts = Path(sys.argv[1]).read_text().splitlines()

# Every size does the same work. It has the longest text, whose batch sets the peak.
sample = [max(texts, key=len), *random.Random(0).sample(texts, min(len(texts), 255))]


def step(batch_size: int) -> batchfit.Measurement:
    model.encode(sample, batch_size=batch_size)
    return batchfit.Measurement(items=len(sample))


result = batchfit.tune(step, low=4, dataset_size=len(sample), time_budget=30, cache_key=NAME)
print(result.reason)
np.save(sys.argv[2], model.encode(texts, batch_size=result.batch_size))
