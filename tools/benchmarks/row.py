"""What is timed: a row of the table, and one contender made ready to run it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

Inputs = dict[str, Any]  # NumPy's arrays


class NotOfferedError(Exception):
    """The contender has no way to run this row."""


@dataclass(frozen=True)
class Prepared:
    """`run` returns when the device has finished; `fetch` brings its result to the host."""

    version: str
    run: Callable[[], Any]
    fetch: Callable[[Any], Any] = np.asarray


class Row(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def one_thread(self) -> bool: ...

    def target(self, device: str) -> float | None:
        """The time of the fastest rival over ours. None if the row is not for this device."""

    def rivals(self, device: str) -> tuple[str, ...]:
        """The contenders that set that ratio."""

    def inputs(self, device: str) -> Inputs:
        """The same in every process."""

    def prepare(self, contender: str, inputs: Inputs, device: str) -> Prepared: ...

    def is_right(self, inputs: Inputs, result: Any) -> bool: ...
