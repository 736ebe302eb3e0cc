"""Loops and branches, which stay loops and branches."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from .._graph import Graph, Value, where
from .._translate import (
    Call,
    as_function,
    constant,
    evaluate,
    is_key,
    is_literal,
    live_equations,
    rule,
    translate,
)
from .arrays import spread, without

# These bound the memory for what a scan computes ahead of its loop.
_LARGEST_ROW = 256
_MOST_ROWS = 2**18


@rule("platform_index")
def _platform(call: Call) -> Value:
    """Code for any platform is taken if there is some, and otherwise that for the CPU."""
    ranks = [0 if names is None else 1 if "cpu" in names else 2 for names in call["platforms"]]
    return call.graph.constant(ranks.index(min(ranks)), call.dtype)


@rule("cond")
def _cond(call: Call, index: Value, *inputs: Value) -> list[Value]:
    graph, branches, known = call.graph, call["branches"], index.known()
    if known is not None:
        return translate(graph, branches[known], inputs)

    def up_to(last: int) -> list[Value]:
        if last == 0:
            return translate(graph, branches[0], inputs)
        return graph.apply(
            "If",
            [index.to(bool) if last == 1 else index > last - 1],
            call.kinds,
            then_branch=graph.proto([], lambda: translate(graph, branches[last], inputs)),
            else_branch=graph.proto([], lambda: up_to(last - 1)),
        )

    return up_to(len(branches) - 1)


def _counters(body: Any, first: int, initial: Sequence[Value]) -> dict[int, tuple[int, int]]:
    """The start and step of each carried integer that only has a literal added to a constant."""
    found = {}
    sums = {e.outvars[0]: e.invars for e in body.eqns if e.primitive.name == "add"}
    for i, (x, y) in enumerate(zip(initial, body.outvars, strict=False)):
        if x.dtype.kind == "i" and not x.shape and x.recipe and not is_literal(y) and y in sums:
            before, step = sums[y]
            if before is body.invars[first + i] and is_literal(step):
                found[i] = int(np.asarray(x.known())), int(step.val)
    return found


def _widened(x: Value) -> Value:
    return x.to(np.int64) if x.dtype == np.int32 else x


def _narrowed(x: Value, dtype: Any) -> Value:
    return x if x.dtype == dtype else replace(x.to(dtype), twin=x)


def _loop(
    graph: Graph,
    count: Value | None,
    goes_on: Value | None,
    initial: Sequence[Value],
    step: Any,
    kinds: Any,
) -> list[Value]:
    """`step` takes the condition and the carried values, and gives the next ones."""
    ports = [("int64", ()), (bool, ()), *((x.dtype, x.shape) for x in initial)]
    inputs = [graph.variable(*kind) for kind in ports]
    body = graph.proto(inputs, lambda: step(*inputs[1:]))
    return graph.apply("Loop", [count, goes_on, *initial], kinds, body=body)


@rule("while")
def _while(call: Call, *inputs: Value) -> list[Value]:
    """Under vmap each item has a flag of its own, and keeps its values once that is false."""
    graph, split, first = call.graph, call["cond_nconsts"], call["body_nconsts"]
    initial = inputs[split + first :]
    # These need 10⁹ iterations to overflow int32, so they can be int64, which lets the loop fuse.
    counters = _counters(call["body_jaxpr"].jaxpr, first, initial)
    steps = {
        i: step for i, (start, step) in counters.items() if abs(start) < 2**30 and abs(step) == 1
    }

    def narrowed(carried: Sequence[Value]) -> list[Value]:
        return [_narrowed(x, start.dtype) for x, start in zip(carried, initial, strict=True)]

    def flags_of(carried: Sequence[Value]) -> Value:
        return translate(graph, call["cond_jaxpr"], [*inputs[:split], *narrowed(carried)])[0]

    def any_of(flags: Value) -> Value:
        return without(flags, range(flags.rank), "ReduceMax", keepdims=0)

    def iterate(_: Value, flags: Value, *carried: Value) -> list[Value]:
        new = translate(graph, call["body_jaxpr"], [*inputs[split:][:first], *narrowed(carried)])
        new = [carried[i] + steps[i] if i in steps else y for i, y in enumerate(new)]
        if flags.rank:
            masks = (spread(flags, range(flags.rank), x.shape) for x in carried)
            new = [*map(where, masks, new, carried)]
        flags = flags_of(new)
        return [any_of(flags), flags, *new]

    carried = [_widened(x) if i in steps else x for i, x in enumerate(initial)]
    carried.insert(0, flags := flags_of(carried))
    kinds = [(x.dtype, x.shape) for x in carried]
    return _loop(graph, None, any_of(flags), carried, iterate, kinds)[1:]


def _counted_ahead(
    call: Call, equations: Any, results: Any, fixed: dict[Any, Value], counts: dict[Any, Value]
) -> tuple[list[Any], dict[Any, Value]]:
    """Splits off the index arithmetic that follows from counters, and reads such as `z[i]`.
    Gives the other equations, and the values that they need of those, for all iterations."""
    known, ahead, rest = {*fixed, *counts}, [], []
    for equation in live_equations(equations, results):
        outputs = [y.aval for y in equation.outvars]
        is_index = all(y.size <= 8 and not is_key(y) and y.dtype.kind in "biu" for y in outputs)
        is_read = equation.primitive.name in ("dynamic_slice", "gather")
        is_read = is_read and outputs[0].size <= _LARGEST_ROW
        is_known = all(is_literal(x) or x in known for x in equation.invars)
        if counts and is_known and (is_index or is_read) and not equation.effects:
            known.update(equation.outvars)
            ahead.append(equation)
        else:
            rest.append(equation)
    moving = set(counts)
    for equation in ahead:
        if any(not is_literal(x) and x in moving for x in equation.invars):
            moving.update(equation.outvars)
    rest = [e for e in ahead if moving.isdisjoint(e.outvars)] + rest
    reads = [*(x for equation in rest for x in equation.invars), *results]
    needed = [*dict.fromkeys(x for x in reads if not is_literal(x) and x in moving)]
    if not needed:
        return rest, {}
    function = as_function([*fixed, *counts], ahead, needed)
    examples = [
        *(x.aval for x in fixed),
        *(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in counts.values()),
    ]
    jaxpr = jax.make_jaxpr(jax.vmap(function, (None,) * len(fixed) + (0,) * len(counts)))(*examples)
    rows = translate(call.graph, jaxpr, [*fixed.values(), *counts.values()])
    return rest, dict(zip(needed, rows, strict=True))


@rule("scan")
def _scan(call: Call, *inputs: Value) -> list[Value]:
    graph, length, parameters = call.graph, call["length"], call.equation.params
    if "ft_in" in parameters:  # from JAX 0.11 on
        first, count, _ = map(len, parameters["ft_in"].unpack())
    else:
        first, count = call["num_consts"], call["num_carry"]
    body, initial = call["jaxpr"].jaxpr, inputs[first : first + count]
    if length == 0:
        return [*initial, *(graph.constant(np.zeros(shape, t)) for t, shape in call.kinds[count:])]
    fixed = dict(zip(body.invars, inputs[:first], strict=False))
    for variable, given in zip(body.constvars, call["jaxpr"].consts, strict=True):
        fixed[variable] = constant(graph, given, variable.aval)

    # Counters become sequences, and their last values constants.
    counts, last = {}, {}
    for i, (start, step) in _counters(body, first, initial).items() if length <= _MOST_ROWS else ():
        values = (start + step * np.arange(length + 1)).astype(initial[i].dtype)
        counts[body.invars[first + i]] = graph.constant(
            values[-2::-1] if call["reverse"] else values[:-1]
        )
        last[i] = graph.constant(values[-1])
    kept = [i for i in range(len(body.outvars)) if i not in last]
    results, kinds = [body.outvars[i] for i in kept], [call.kinds[i] for i in kept]
    equations, rows = _counted_ahead(call, body.eqns, results, fixed, counts)
    rows.update(zip(body.invars[first + count :], inputs[first + count :], strict=True))
    carried = {body.invars[first + i]: initial[i] for i in kept if i < count}

    def iterate(*given: Value) -> list[Value]:
        pairs = zip((carried | rows).items(), given, strict=True)
        values = {variable: _narrowed(x, outer.dtype) for (variable, outer), x in pairs}
        return evaluate(graph, equations, fixed | values, results)

    if not kept:
        outputs = []
    elif rows or call["reverse"]:
        rows = rows or {None: graph.constant(np.zeros(length, np.float32))}
        sequences = [*map(_widened, rows.values())]
        ports = [graph.variable(x.dtype, x.shape) for x in carried.values()]
        ports += [graph.variable(x.dtype, x.shape[1:]) for x in sequences]
        counted = {
            "scan_input_directions": len(rows),
            "scan_output_directions": len(kept) - len(carried),
        }
        outputs = graph.apply(
            "Scan",
            [*carried.values(), *sequences],
            kinds,
            body=graph.proto(ports, lambda: iterate(*ports)),
            num_scan_inputs=len(rows),
            **{name: [1] * n for name, n in counted.items() if n and call["reverse"]},
        )
    else:
        limit = graph.constant(length, np.int64)
        outputs = _loop(
            graph, limit, None, [*carried.values()], lambda on, *xs: [on, *iterate(*xs)], kinds
        )
    last.update(zip(kept, outputs, strict=True))
    return [last[i] for i in sorted(last)]
