"""What a call changes beside computing its results.

Buffers become state. Any other change is undone, and is refused if later calls depend on it.
"""

import contextlib
import functools
import random
import types
from collections import OrderedDict, deque
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.utils import _pytree as pytree

from .errors import ExportError, at_line

_MOST_PLACES = 100_000
_OPAQUE = (torch.Tensor, type, types.ModuleType)


def _reachable(thing: Any) -> list[Any]:
    if isinstance(thing, dict):
        return list(thing.values())
    if isinstance(thing, list | tuple | deque):
        return list(thing)
    if isinstance(thing, types.CellType):
        return list(_contents(thing).values())
    if isinstance(thing, types.MethodType):
        return [thing.__self__, thing.__func__]
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, types.FunctionType):
        if (thing.__module__ or "").startswith("torch"):
            return []
        named = [thing.__globals__.get(name) for name in thing.__code__.co_names]
        return [*(thing.__closure__ or ()), *named, _Globals(thing)]
    if isinstance(thing, _OPAQUE) or not hasattr(thing, "__dict__"):
        return []
    return [
        vars(thing),
        getattr(thing, "forward", None) if isinstance(thing, torch.nn.Module) else None,
    ]


class _Globals:
    """Those that a function names."""

    __slots__ = ("all", "names")

    def __init__(self, function: types.FunctionType) -> None:
        self.all, self.names = function.__globals__, function.__code__.co_names


def _contents(place: Any) -> dict[Any, Any]:
    if isinstance(place, _Globals):
        return {name: place.all[name] for name in place.names if name in place.all}
    if isinstance(place, types.CellType):
        try:
            return {"a variable of an enclosing function": place.cell_contents}
        except ValueError:  # not yet assigned
            return {}
    return dict(place) if isinstance(place, dict) else dict(enumerate(place))


class Snapshot:
    """The variables that a module or a function can reach, as they are now."""

    def __init__(self, root: Any) -> None:
        found, seen = [root], {id(root)}
        for thing in found:
            if len(found) < _MOST_PLACES:
                new = [x for x in _reachable(thing) if id(x) not in seen]
                seen.update(map(id, new))
                found += new
        kinds = (dict, list, deque, types.CellType, _Globals)
        self._places = [(x, _contents(x)) for x in found if isinstance(x, kinds)]

    def _changed(self) -> Iterator[tuple[Any, dict[Any, Any], list[Any]]]:
        for place, old in self._places:
            new = _contents(place)
            if keys := [key for key in {**old, **new} if old.get(key) is not new.get(key)]:
                yield place, old, keys

    def changes(self) -> dict[str, Any]:
        """What has been assigned since, by name."""
        return {
            key if isinstance(key, str) else "a list or a dict": _contents(place).get(key)
            for place, _, keys in self._changed()
            for key in keys
        }

    def restore(self) -> None:
        for place, old, _ in list(self._changed()):
            if isinstance(place, _Globals):
                place.all.update(old)
            elif isinstance(place, types.CellType):
                place.cell_contents = next(iter(old.values()), None)
            else:
                place.clear()
                place.update(old) if isinstance(place, dict) else place.extend(old.values())


def _buffers_of(module: torch.nn.Module) -> dict[tuple[torch.nn.Module, str], Any]:
    return {(part, name): x for part in module.modules() for name, x in part._buffers.items()}


def _describe(x: torch.Tensor | None) -> str:
    return "None" if x is None else f"{x.dtype}{list(x.shape)}"


def _definition(module: torch.nn.Module) -> str:
    code = getattr(module.forward, "__code__", None)
    return type(module).__name__ + (
        at_line([(code.co_filename, code.co_firstlineno)]) if code else ""
    )


def _generators() -> tuple[Any, ...]:
    _, keys, position, *_ = np.random.get_state()
    return random.getstate(), np.asarray(keys).tobytes(), position


class _NoHooks(OrderedDict[int, Any]):
    def values(self) -> Any:
        return ()


class Watch:
    """Turns assignments to buffers into writes during a trace, and notes other changes."""

    # A Snapshot reaches this object through the module's hooks, and must find nothing to restore.
    __slots__ = ("_buffers", "_module", "_random", "_snapshot", "changed")

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module
        self.changed: list[str] = []

    @contextlib.contextmanager
    def tracing(self) -> Iterator[None]:
        untouched = Snapshot(self._module)
        try:
            # torch.export's own treatment of assignments gets `a, b = b, a` wrong.
            with (
                self._module.register_forward_pre_hook(self._before, prepend=True),
                self._module.register_forward_hook(self._after),
                mock.patch("torch.nn.modules.module._global_buffer_registration_hooks", _NoHooks()),
            ):
                yield
        finally:
            untouched.restore()

    def _before(self, module: torch.nn.Module, _: Any) -> None:
        self._buffers, self._snapshot = _buffers_of(module), Snapshot(module)
        self._random = _generators()

    def _after(self, module: torch.nn.Module, _: Any, results: Any) -> Any:
        if _generators() != self._random:
            raise ExportError(
                f"cannot export {_definition(module)}: it draws from Python's or NumPy's random "
                "numbers, which the file would repeat"
            )
        assigned = {
            key: x for key, x in _buffers_of(module).items() if x is not self._buffers.get(key)
        }
        # All are read before any is written, since results and new values may be old buffers.
        if assigned:
            results = pytree.tree_map_only(torch.Tensor, torch.clone, results)
        for (part, name), x in pytree.tree_map_only(torch.Tensor, torch.clone, assigned).items():
            old = self._buffers.get((part, name))
            if old is None:
                continue  # like any other attribute, it may be a cache
            if _describe(x) != _describe(old):
                raise ExportError(
                    f'cannot export {_definition(module)}: the buffer "{name}" is {_describe(old)} '
                    f"and becomes {_describe(x)}, but state must keep its type and shape"
                )
            part._buffers[name] = old
            old.copy_(x)
        self.changed = list(self._snapshot.changes())
        self._snapshot.restore()
        return results


def refuse_hidden_state(module: torch.nn.Module, args: Any, kwargs: Any, names: list[str]) -> None:
    """Calls the module, to see whether what it assigns is a cache or is read by later calls."""
    untouched, buffers = Snapshot(module), _buffers_of(module)
    tensors = [(x, x.detach().clone()) for x in (*module.buffers(), *module.parameters())]

    def call(scale: float = 1, shift: float = 0) -> list[Any]:
        def vary(x: torch.Tensor) -> torch.Tensor:
            return x.detach() * scale + shift if x.is_floating_point() else x.clone()

        varied_args, varied_kwargs = pytree.tree_map_only(torch.Tensor, vary, (args, kwargs))
        try:
            with torch.random.fork_rng(devices=[]):  # each call draws the same
                results = pytree.tree_leaves(module(*varied_args, **varied_kwargs))
            return [y.detach().clone() if isinstance(y, torch.Tensor) else y for y in results]
        finally:
            for (part, name), old in buffers.items():
                if old is not None:
                    part._buffers[name] = old
            for tensor, old in tensors:
                tensor.data.copy_(old)

    try:
        alone = call()
        untouched.restore()
        try:
            call(1.25, 0.125)
        except (RuntimeError, ValueError):  # those inputs need not be valid
            call()
        between = Snapshot(module)
        later = call()
        counters = [name for name, x in between.changes().items() if type(x) is int]
    finally:
        untouched.restore()
    try:
        torch.testing.assert_close(later, alone, equal_nan=True)
        is_hidden = bool(counters)
    except AssertionError:
        is_hidden = True
    if is_hidden:
        raise ExportError(
            f"cannot export {_definition(module)}: it keeps state in "
            f"{', '.join(counters or names)}, which must be a buffer of the exported module"
        )
