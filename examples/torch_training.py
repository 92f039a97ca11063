"""Tune a mixed-precision training step with its real DataLoader, then train at the answer."""

import torch
from torch.utils.data import DataLoader, TensorDataset

import batchfit

device = "cuda" if torch.cuda.is_available() else "cpu"
dataset = TensorDataset(torch.randn(512, 3, 16, 16), torch.randint(0, 10, (512,)))
model = torch.nn.Sequential(
    torch.nn.Conv2d(3, 16, 3),
    torch.nn.BatchNorm2d(16),
    torch.nn.ReLU(),
    torch.nn.Flatten(),
    torch.nn.Linear(16 * 14 * 14, 10),
).to(device)
optimizer = torch.optim.AdamW(model.parameters())
scaler = torch.amp.GradScaler(device)


def train_step(batch: list[torch.Tensor]) -> torch.Tensor:
    images, labels = (tensor.to(device) for tensor in batch)
    optimizer.zero_grad()
    with torch.autocast(device):
        loss = torch.nn.functional.cross_entropy(model(images), labels)
    scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
    scaler.unscale_(optimizer)
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
    return loss.detach()


@torch.no_grad()
def eval_step(batch: list[torch.Tensor]) -> None:
    model.eval()
    model(batch[0].to(device))


result = batchfit.torch.tune(
    model, dataset=dataset, step=train_step, eval_step=eval_step, multiple_of=8, time_budget=60
)
print(result.report())

# The model, the optimizer and the scaler are as they were before the search.
for batch in DataLoader(dataset, result.batch_size, shuffle=True, drop_last=True):
    loss = train_step(batch)
print(f"Loss after one epoch: {loss:.3f}")
