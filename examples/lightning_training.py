"""A Lightning run with the largest safe batches, and a global batch of exactly 512."""

import lightning.pytorch as pl
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from batchfit.lightning import BatchSizeTuner


class Autoencoder(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(nn.Linear(16, 2048), nn.GELU(), nn.Linear(2048, 16))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        return nn.functional.mse_loss(self.network(batch[0]), batch[0])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters())


loader = DataLoader(TensorDataset(torch.randn(1024, 64, 16)), shuffle=True)
tuner = BatchSizeTuner(global_batch_size=512, high=200)
trainer = pl.Trainer(max_epochs=1, callbacks=[tuner], logger=False, enable_checkpointing=False)
trainer.fit(Autoencoder(), loader)
print(f"{trainer.global_step} optimizer steps")
