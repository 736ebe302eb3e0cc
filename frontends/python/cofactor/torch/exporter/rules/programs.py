"""Code that itself calls Cofactor, whose nodes are copied into the file."""

import onnx
import torch
from onnx import helper

from cofactor.torch._keys import program_of

from ..graph import LINALG_DOMAIN, Value, all_nodes
from .registry import Call, rule


@rule("cofactor::run")
def inline(call: Call, inputs: list[Value | None], key: str) -> list[Value]:
    graph, program = call.graph, program_of(key)
    model = onnx.load_from_string(program.graph.serialize(False))
    for opset in model.opset_import:
        graph.opsets[opset.domain] = max(opset.version, graph.opsets.get(opset.domain, 0))
    body = onnx.compose.add_prefix_graph(model.graph, graph.unique_name(graph.label) + ":")
    given = {port.name: x for port, x in zip(body.input, inputs, strict=True) if x is not None}
    for name, x in given.items():
        graph.nodes.append(helper.make_node("Identity", [x.name], [name]))
    for weight in body.initializer:
        if weight.name not in given:
            graph.constants.append(helper.make_node("Constant", [], [weight.name], value=weight))
    for node in all_nodes(body.node) if program.options.nan_on_failure else ():
        for attribute in node.attribute:
            if attribute.name == "check" and node.domain == LINALG_DOMAIN:
                attribute.i = 0
    graph.nodes.extend(body.node)
    types = [getattr(torch, dtype) for _, dtype, *_ in program.graph.outputs()]
    return [Value(graph, port.name, dtype) for port, dtype in zip(body.output, types, strict=True)]
