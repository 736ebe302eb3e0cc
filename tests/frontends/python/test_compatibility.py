"""The signatures that programs have been written against, as ../../compatibility lists them."""

import inspect
import operator
from pathlib import Path

import pytest

import cofactor

PINNED = (Path(__file__).parents[2] / "compatibility/python_interface.txt").read_text()


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [parameter.replace(annotation=parameter.empty) for parameter in found]


@pytest.mark.parametrize("line", PINNED.splitlines()[1:], ids=lambda line: line.split("(")[0])
def test_a_signature_has_gained_only_optional_parameters(request, line):
    name, _, signature = line.partition("(")
    if name.startswith("torch."):
        request.getfixturevalue("torch")
    current = operator.attrgetter(name)(cofactor)
    if not signature:
        assert current is not None
        return
    old, new = parameters(eval(f"lambda {signature[:-1]}: None")), parameters(current)
    assert [parameter for parameter in new if parameter in old] == old
    positional = [parameter for parameter in old if parameter.kind < parameter.KEYWORD_ONLY]
    assert new[: len(positional)] == positional
    assert all(added.default is not added.empty for added in new if added not in old)
