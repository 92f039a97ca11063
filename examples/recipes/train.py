"""A training script that knows nothing of batchfit: it never ends, and resumes from checkpoints.

Usage: python train.py config.yaml
"""

import itertools
import sys
from pathlib import Path

import torch
import yaml
from tqdm import tqdm

config = yaml.safe_load(Path(sys.argv[1]).read_text())
output = Path(config["output_dir"])
output.mkdir(parents=True, exist_ok=True)

model = torch.nn.TransformerEncoderLayer(128, 4, 512, dropout=0, batch_first=True)
optimizer = torch.optim.AdamW(model.parameters(), **config["optimizer"])
start, batch_size = 0, config["batch_size"]
if checkpoints := sorted(output.glob("step-*.pt")):
    saved = torch.load(checkpoints[-1])
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    start, batch_size = saved["step"], saved["batch_size"]

for step in (bar := tqdm(itertools.count(start + 1), initial=start)):
    inputs = torch.randn(batch_size, 64, 128)
    loss = (model(inputs) - inputs).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    bar.set_postfix(step=step, loss=loss.item())
    if step % 2 == 0:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save({**state, "step": step, "batch_size": batch_size}, output / f"step-{step:08}.pt")
