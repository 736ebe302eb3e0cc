"""Stand-ins for Python functions that users import by name, which no patch of a module reaches."""

import contextlib
import inspect
import pkgutil
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any


def _redirected(*args: Any, _choose: Any, **kwargs: Any) -> Any:
    return _choose()(*args, **kwargs)


@contextlib.contextmanager
def _replaced(function: Any, replacement: Callable[..., Any]) -> Iterator[None]:
    original = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__
    )
    original.__kwdefaults__ = function.__kwdefaults__
    exporter = threading.get_ident()
    function.__kwdefaults__ = {
        **(original.__kwdefaults__ or {}),
        "_choose": lambda: replacement if threading.get_ident() == exporter else original,
    }
    function.__code__ = _redirected.__code__
    try:
        yield
    finally:
        function.__code__, function.__kwdefaults__ = original.__code__, original.__kwdefaults__


@contextlib.contextmanager
def replacing(replacements: dict[str, Callable[..., Any]]) -> Iterator[None]:
    """Exchanges their code, for this thread. A key is "module:name"."""
    with contextlib.ExitStack() as stack:
        for path, replacement in replacements.items():
            function = inspect.unwrap(pkgutil.resolve_name(path))
            stack.enter_context(_replaced(function, replacement))
        yield
