import subprocess
import sys
from itertools import product
from pathlib import Path

import lightning.pytorch as pl
import pytest
import torch
from ranks import as_launched, on_ranks
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch_helpers import OOM, seed

import batchfit
from batchfit.lightning import BatchSizeTuner


def data(count=192):
    dice = torch.Generator().manual_seed(0)
    return TensorDataset(torch.randn(count, 4, generator=dice), torch.arange(count) % 2)


class Net(pl.LightningModule):
    """Runs out of memory above `most` in training, and above `most_eval` otherwise."""

    def __init__(self, most=24, most_eval=100):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 2)
        )
        self.most, self.most_eval = most, most_eval
        self.seen = []

    def forward(self, x):
        self.seen.append(len(x))
        outputs = self.layers(x)
        if len(x) > (self.most if self.training else self.most_eval):
            raise torch.OutOfMemoryError(OOM)
        return outputs

    def training_step(self, batch, batch_idx):
        loss = nn.functional.cross_entropy(self(batch[0]), batch[1])
        self.log("loss", loss, sync_dist=True)
        return {"loss": loss}

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        self.log("mean", self(batch[0]).mean())

    test_step = validation_step

    def predict_step(self, batch):
        return self(batch[0])

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters())
        steps = self.trainer.estimated_stepping_batches
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=steps)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


class Manual(Net):
    def __init__(self, *limits):
        super().__init__(*limits)
        self.automatic_optimization = False

    def training_step(self, batch, batch_idx):
        self.optimizers().zero_grad()
        self.manual_backward(super().training_step(batch, batch_idx)["loss"])
        self.optimizers().step()
        self.lr_schedulers().step()


class Data(pl.LightningDataModule):
    def __init__(self, batch_size=2):
        super().__init__()
        self.batch_size = batch_size

    def train_dataloader(self):
        return DataLoader(data(), batch_size=self.batch_size, shuffle=True)

    def val_dataloader(self):
        return DataLoader(data(), batch_size=2 * self.batch_size)

    def predict_dataloader(self):
        return DataLoader(data(), batch_size=self.batch_size)


def trainer_with(*callbacks, **settings):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    usual = {"accelerator": "cpu", "max_epochs": 2, "enable_checkpointing": False}
    return pl.Trainer(callbacks=list(callbacks), **quiet | usual | settings)


def tuner(*goal, **options):
    return BatchSizeTuner(*goal, headroom=0, verbose=False, **options)


def fitted(model, size, *callbacks, module=False, **settings):
    """All that a run leaves behind."""
    trainer = trainer_with(*callbacks, **settings)
    if module:
        trainer.fit(model, Data(size))
    else:
        trainer.fit(model, DataLoader(data(), size, shuffle=True), DataLoader(data(), 7))
    weights = {name: tensor.tolist() for name, tensor in model.state_dict().items()}
    metrics = {name: float(value) for name, value in trainer.callback_metrics.items()}
    rate = trainer.optimizers[0].param_groups[0]["lr"]
    return weights, metrics, model.seen, trainer.global_step, rate, torch.rand(()).item()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (Net, {}),
        (Net, {"module": True}),
        (Net, {"precision": "bf16-mixed", "gradient_clip_val": 0.1}),
        (Net, {"accumulate_grad_batches": 2, "precision": "64-true"}),
        (Manual, {}),
    ],
)
def test_a_tuned_run_is_the_run_at_that_size(kind, settings):
    seed()
    plain = fitted(kind(), 24, **settings)
    seed()
    assert fitted(kind(), 2, tuner(), **settings) == plain


def test_a_global_batch_is_kept_exactly():
    seed()
    plain = fitted(Net(), 16, accumulate_grad_batches=4)
    seed()
    callback = tuner(global_batch_size=64)
    assert fitted(Net(), 2, callback) == plain
    assert str(callback.tuning).startswith("batch size 16 x 4 accumulation steps")


def test_validation_during_fit_limits_the_size():
    module = Data()
    trainer_with(tuner()).fit(Net(most_eval=32), module)
    assert module.batch_size == 16


def test_the_fastest_size_is_a_safe_one():
    callback, model = tuner("tune"), Net()
    trainer_with(callback, max_steps=3).fit(model, DataLoader(data()))
    assert callback.tuning.result.max_batch_size == 24
    assert model.seen == [callback.tuning.batch_size] * 3


@pytest.mark.parametrize("stage", ["validate", "test", "predict"])
def test_the_other_stages_are_tuned_without_gradients(stage):
    model = Net()
    getattr(trainer_with(tuner()), stage)(model, DataLoader(data()))
    assert model.seen == [100, 92]


def test_predictions_and_several_loaders_are_whole():
    model = Net().eval()
    outputs = trainer_with(tuner()).predict(model, datamodule=Data())
    assert [len(output) for output in outputs] == [100, 92]
    torch.testing.assert_close(torch.cat(outputs), model.layers(data().tensors[0]))
    model = Net()
    trainer_with(tuner()).validate(model, [DataLoader(data()), DataLoader(data(150))])
    assert model.seen == [100, 92, 100, 50]


def test_a_small_loader_does_not_hold_back_a_large_one():
    model = Net()
    trainer_with(tuner()).validate(model, [DataLoader(data(5)), DataLoader(data())])
    assert model.seen == [5, 100, 92]


def test_one_trainer_fits_and_then_validates():
    model, module, trainer = Net(), Data(), trainer_with(tuner(), max_epochs=1)
    trainer.fit(model, module)
    model.seen.clear()
    trainer.validate(model, module)
    assert model.seen == [100, 92]


def test_callbacks_and_loggers_hear_nothing_of_the_search(tmp_path):
    calls = []
    listener = pl.callbacks.LambdaCallback(on_before_backward=lambda *_: calls.append(1))
    logger = pl.loggers.CSVLogger(tmp_path)
    trainer = trainer_with(tuner(), listener, logger=logger, log_every_n_steps=1)
    trainer.fit(Net(), DataLoader(data()))
    assert len(calls) == 16
    assert len(Path(logger.log_dir, "metrics.csv").read_text().splitlines()) == 1 + 16


class Stop(pl.Callback):
    def on_train_epoch_end(self, trainer, _):
        trainer.should_stop = True


def checkpoint(**options):
    saver = pl.callbacks.ModelCheckpoint("saved")
    trainer = trainer_with(tuner(**options), saver, Stop(), enable_checkpointing=True)
    trainer.fit(Net(), DataLoader(data()))
    return saver.best_model_path


def test_a_resumed_run_reuses_the_answer_after_one_trial():
    callback, model = tuner(), Net(most=90)
    trainer = trainer_with(callback)
    trainer.fit(model, DataLoader(data()), ckpt_path=checkpoint())
    assert (model.seen, trainer.global_step) == ([24] * 8, 16)
    assert callback.tuning.resumed
    assert len(callback.tuning.result.trials) == 1
    assert trainer.lr_scheduler_configs[0].scheduler.last_epoch == 16


def test_a_run_resumed_with_less_memory_keeps_its_global_batch():
    model, trainer = Net(most=10), trainer_with(tuner(global_batch_size=48))
    trainer.fit(model, DataLoader(data()), ckpt_path=checkpoint(global_batch_size=48))
    assert (model.seen, trainer.global_step) == ([8] * 24, 8)


def under_ddp(rank):
    as_launched(rank)
    runs = []
    for static_graph, size in product([False, True], [24, 2]):
        seed()
        settings = {"devices": 2, "strategy": pl.strategies.DDPStrategy(static_graph=static_graph)}
        callbacks = [tuner()] if size == 2 else []
        runs.append(fitted(Net((40, 24)[rank]), size, *callbacks, **settings))
    model = Net(most_eval=(30, 50)[rank])
    trainer_with(tuner(), devices=2, strategy="ddp").validate(model, DataLoader(data()))
    return runs, model.seen


def test_under_ddp_both_ranks_train_as_at_the_smaller_limit():
    for runs, validated in on_ranks(under_ddp):
        assert runs[0::2] == runs[1::2]
        assert validated == [30, 30, 30, 6]


def test_what_cannot_be_tuned_is_named():
    with pytest.raises(ValueError, match="must be 'max'"):
        BatchSizeTuner("power")
    with pytest.raises(TypeError, match="hihg"):
        BatchSizeTuner(hihg=3)
    with pytest.raises(ValueError, match="batches itself"):
        trainer_with(tuner()).fit(Net(), DataLoader(data(), batch_sampler=[[0, 1]]))
    with pytest.raises(ValueError, match="manual optimization"):
        trainer_with(tuner(global_batch_size=8)).fit(Manual(), DataLoader(data()))
    with pytest.raises(batchfit.NothingFitsError):
        trainer_with(tuner()).fit(Net(most=0), DataLoader(data()))


def test_the_example_runs():
    example = Path(__file__).parents[2] / "examples/lightning_training.py"
    printed = subprocess.check_output([sys.executable, example], text=True)
    assert "128 x 4 accumulation steps" in printed
    assert "2 optimizer steps" in printed
