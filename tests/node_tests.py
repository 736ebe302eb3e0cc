"""Which of ONNX's node tests are in scope."""

import re
from pathlib import Path

import onnx

# ./dev test writes these.
FOLDER = Path(__file__).parent.parent / ".dev/test-packages/node-tests"
OPERATORS_OUT_OF_SCOPE = re.compile(
    "uantize|QLinear|Integer|String|Regex|TfIdf|Optional|Random|Bernoulli|Multinomial"
    "|^Sequence|(From|To)Sequence|Roi|NonMaxSuppression|DeformConv|ImageDecoder"
    "|CausalConvWithState|LinearAttention"
)
TYPES_OUT_OF_SCOPE = re.compile("STRING|FLOAT[48]|INT[24]")


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def is_in_scope(folder):
    """Standard operators on dense tensors of ordinary numbers, with nothing random."""
    model = onnx.load(folder / "model.onnx")
    types = [value.type for value in [*model.graph.input, *model.graph.output]]
    return not (
        any(
            node.domain or OPERATORS_OUT_OF_SCOPE.search(node.op_type)
            for node in nodes_of(model.graph)
        )
        or any(not kind.HasField("tensor_type") for kind in types)
        or any(
            TYPES_OUT_OF_SCOPE.search(onnx.TensorProto.DataType.Name(kind.tensor_type.elem_type))
            for kind in types
        )
        or ("training_dropout" in folder.name and "zero_ratio" not in folder.name)
    )
