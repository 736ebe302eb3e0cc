"""Which of ONNX's node tests are in scope."""

import re
from pathlib import Path

import onnx

# ./dev test writes these.
FOLDER = Path(__file__).parent.parent / ".dev/test-packages/node-tests"
OPERATORS_OUT_OF_SCOPE = re.compile(
    "uantize|QLinear|Integer|String|Regex|TfIdf|Optional"
    "|^Sequence|(From|To)Sequence|Roi|NonMaxSuppression|DeformConv|ImageDecoder"
    "|CausalConvWithState|LinearAttention|^Pack|^Unpack"
)
TYPES_OUT_OF_SCOPE = re.compile("STRING|FLOAT[48]|INT[24]")


# The graphs of these lose the digits that the tests expect, in ONNX's reference evaluator too.
AGAINST_THEIR_GRAPHS = re.compile("logsoftmax_small_log_probability.*_expanded(_ver18)?$")
# This expects the roundings of a Softmax in float16, and we take it in float32.
LESS_ACCURATE = "test_attention_4d_causal_fp16_expanded"


# These expect the numbers of NumPy's generator.
RANDOM = re.compile("bernoulli|random|multinomial|training_dropout(?!.*zero_ratio)")


def has_doubtful_values(folder):
    name = folder.name
    return name == LESS_ACCURATE or AGAINST_THEIR_GRAPHS.search(name) or RANDOM.search(name)


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def is_in_scope(folder):
    """Standard operators on dense tensors of ordinary numbers, with no result that is random."""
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
        or has_doubtful_values(folder)
    )
