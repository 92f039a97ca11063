"""A Trainer that asks for batches of 128, in pieces of the size that this machine can hold."""

import tempfile

import torch
from transformers import AutoConfig, AutoModelForCausalLM, Trainer, TrainingArguments

import batchfit.transformers

config = AutoConfig.for_model("llama", vocab_size=1000, hidden_size=64, intermediate_size=128)
config.update({"num_hidden_layers": 2, "head_dim": 2})
model = AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]
samples = [{"input_ids": row, "labels": row} for row in torch.randint(1000, (256, 32))]

with tempfile.TemporaryDirectory() as folder:
    args = TrainingArguments(folder, per_device_train_batch_size=128, num_train_epochs=1)
    trainer = Trainer(model, args, train_dataset=samples)
    batchfit.transformers.tune(trainer, high=50)
    print(f"{trainer.train().global_step} optimizer steps")
