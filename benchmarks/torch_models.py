"""Real architectures with random weights, small enough for two CPU cores."""

from collections.abc import Callable
from typing import Any

import torch

InputFn = Callable[[int], dict[str, torch.Tensor]]
VOCABULARY = 4000
TOKENS = 64


class Classifier(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": torch.nn.functional.cross_entropy(self.network(x), labels)}


class Recurrent(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(VOCABULARY, 128)
        self.lstm = torch.nn.LSTM(128, 256, num_layers=2, batch_first=True)
        self.head = torch.nn.Linear(256, 2)

    def forward(self, tokens: torch.Tensor) -> Any:
        return self.head(self.lstm(self.embedding(tokens))[0][:, -1])


def tokens(size: int, length: int) -> torch.Tensor:
    return torch.randint(1, VOCABULARY, (size, length))


def classes(size: int) -> torch.Tensor:
    return torch.randint(0, 2, (size,))


def resnet18(length: int = TOKENS) -> tuple[torch.nn.Module, InputFn]:
    import torchvision

    model = Classifier(torchvision.models.resnet18(num_classes=10))
    side = round(96 * (length / TOKENS) ** 0.5)  # As many pixels, in proportion, as tokens.
    return model, lambda n: {"x": torch.randn(n, 3, side, side), "labels": classes(n)}


def distilbert(length: int = TOKENS) -> tuple[torch.nn.Module, InputFn]:
    library = _transformers()
    config = library.DistilBertConfig(
        vocab_size=VOCABULARY, dim=256, hidden_dim=1024, n_layers=3, n_heads=4
    )
    return library.DistilBertForSequenceClassification(config), lambda n: {
        "input_ids": tokens(n, length),
        "attention_mask": torch.ones(n, length, dtype=torch.long),
        "labels": classes(n),
    }


def gpt2(length: int = TOKENS) -> tuple[torch.nn.Module, InputFn]:
    library = _transformers()
    config = library.GPT2Config(
        vocab_size=VOCABULARY, n_embd=256, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0
    )
    model = library.GPT2LMHeadModel(config)
    return model, lambda n: {"input_ids": tokens(n, length), "labels": tokens(n, length)}


def t5(length: int = TOKENS) -> tuple[torch.nn.Module, InputFn]:
    library = _transformers()
    config = library.T5Config(
        vocab_size=VOCABULARY,
        d_model=256,
        d_ff=1024,
        num_layers=2,
        num_heads=4,
        decoder_start_token_id=0,
    )
    model = library.T5ForConditionalGeneration(config)
    return model, lambda n: {"input_ids": tokens(n, length), "labels": tokens(n, length)}


def lstm(length: int = TOKENS) -> tuple[torch.nn.Module, InputFn]:
    return Classifier(Recurrent()), lambda n: {"x": tokens(n, length), "labels": classes(n)}


def _transformers() -> Any:
    import transformers

    return transformers


MODELS = {build.__name__: build for build in (resnet18, distilbert, gpt2, t5, lstm)}
