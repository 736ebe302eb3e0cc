import re
import traceback
from collections.abc import Iterable
from pathlib import Path

import torch

_NOT_THE_USERS = (str(Path(torch.__file__).parent), str(Path(__file__).parent), "<")


class ExportError(RuntimeError):
    """The code cannot be traced, or does something that a file cannot express."""


class UnsupportedError(Exception):
    """A rule's reason for refusing a call. The translator adds the function and the line."""


def at_line(frames: Iterable[tuple[str, int | None]]) -> str:
    """ " at model.py:12" for the innermost of these frames that is the user's, or else ""."""
    own = [
        f" at {Path(file).name}:{line}"
        for file, line in frames
        if not file.startswith(_NOT_THE_USERS) and Path(file).name != "contextlib.py"
    ]
    return own[-1] if own else ""


def line_of_node(node: torch.fx.Node) -> str:
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    return at_line(frames) or "".join(f" at {Path(file).name}:{n}" for file, n in frames[-1:])


def line_of_error(error: BaseException) -> str:
    return at_line((f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__))


def current_line() -> str:
    return at_line((frame.filename, frame.lineno) for frame in traceback.extract_stack())
