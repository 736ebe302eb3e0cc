"""The rows of all-MiniLM-L6-v2, which is downloaded."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .models import NEAR
from .row import Inputs, NotOfferedError, Prepared
from .runners import on_cofactor, on_onnxruntime, on_torch

_OUTPUT = "last_hidden_state"


def _path() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


@dataclass(frozen=True)
class MiniLmRow:
    """On sentences of 128 tokens; or with a new length in each run, from 128 down to 29."""

    count: int
    new_lengths: bool = False
    one_thread = False

    @property
    def name(self) -> str:
        return f"minilm/x{self.count}" + ("/new_lengths" if self.new_lengths else "")

    def target(self, device: str) -> float | None:
        return None if self.new_lengths and device != "cpu" else NEAR

    def rivals(self, device: str) -> tuple[str, ...]:
        return ("onnxruntime",) if device == "cpu" else ("torch",)

    def inputs(self, _device: str) -> Inputs:
        ids: Any = np.random.default_rng(0).integers(1000, 30000, (self.count, 128))
        return {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}

    def prepare(self, contender: str, inputs: Inputs, device: str) -> Prepared:
        if contender not in ("cofactor", *self.rivals(device)):
            raise NotOfferedError
        if self.new_lengths:
            return self._with_new_lengths(contender, inputs)
        if contender != "torch":
            return (on_cofactor if contender == "cofactor" else on_onnxruntime)(
                _path(), inputs, _OUTPUT, device
            )
        from transformers import AutoModel

        module = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
        module.requires_grad_(False).to(device)
        return on_torch(lambda *values: module(*values).last_hidden_state, inputs, device)

    def _with_new_lengths(self, contender: str, inputs: Inputs) -> Prepared:
        """Lengths go in steps of 37 modulo 100, so that any few runs have all kinds."""
        library: Any = __import__(contender)
        session = (library.Session if contender == "cofactor" else library.InferenceSession)(
            _path()
        )
        lengths = (128 - 37 * i % 100 for i in range(100))
        feeds = itertools.cycle([{k: x[:, :n].copy() for k, x in inputs.items()} for n in lengths])
        return Prepared(library.__version__, lambda: session.run(None, next(feeds))[0])

    def is_right(self, inputs: Inputs, result: Any) -> bool:
        last = {name: values[-1:] for name, values in inputs.items()}
        reference = on_onnxruntime(_path(), last, _OUTPUT, "cpu")
        return bool(np.abs(result[-1:] - reference.fetch(reference.run())).max() <= 1e-3)


ROWS = [MiniLmRow(1), MiniLmRow(32), MiniLmRow(1, new_lengths=True)]
