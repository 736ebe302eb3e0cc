"""Ordinary networks, whose peers are ONNX Runtime on the CPU and PyTorch eager on a GPU."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .models import ModelRow
from .peers import Inputs, NotOfferedError, Prepared, on_onnxruntime, on_torch

# At most 1.25 times as long as the peer.
TARGET = 0.8


@dataclass(frozen=True)
class NetworkRow(ModelRow):
    def prepare(self, peer: str, inputs: Inputs, device: str) -> Prepared:
        if (peer, device) == ("onnxruntime", "cpu"):
            return on_onnxruntime(self.path, inputs, self.result(inputs), device)
        if (peer, device) != ("torch", "cuda"):
            raise NotOfferedError
        return on_torch(self._eager(inputs, device), inputs, device)

    def _eager(self, inputs: Inputs, device: str) -> Any:
        return self._function(self._source().build(self.model).to(device), inputs)


class MiniLmRow(NetworkRow):
    """all-MiniLM-L6-v2, on sentences of 128 tokens."""

    @property
    def path(self) -> Path:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))

    def inputs(self, _device: str) -> Inputs:
        ids: Any = np.random.default_rng(0).integers(1000, 30000, (self.count, 128))
        return {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}

    def result(self, _inputs: Inputs) -> str:
        return "last_hidden_state"

    def _eager(self, _inputs: Inputs, device: str) -> Any:
        from transformers import AutoModel

        module = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
        module.requires_grad_(False).to(device)
        return lambda *values: module(*values).last_hidden_state

    def is_right(self, inputs: Inputs, result: Any) -> bool:
        last = {name: values[-1:] for name, values in inputs.items()}
        reference = on_onnxruntime(self.path, last, self.result(inputs), "cpu")
        return bool(np.abs(result[-1:] - reference.fetch(reference.run())).max() <= 1e-3)


def network_rows(folder: str) -> list[NetworkRow]:
    """Without a folder, only those that are downloaded."""
    small = [("mlp", 1), ("mlp", 4096), ("transformer_block", 1), ("transformer_block", 512)]
    return [
        *(NetworkRow(Path(folder), *row, TARGET, False) for row in small if folder),
        *(MiniLmRow(Path(), "minilm", count, TARGET, False) for count in (1, 32)),
    ]
