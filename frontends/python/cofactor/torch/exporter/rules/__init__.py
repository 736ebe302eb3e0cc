"""How each operator of a traced program becomes ONNX nodes. Importing a family registers it."""

from . import (  # noqa: F401
    control,
    creation,
    distances,
    elementwise,
    index,
    linalg,
    losses,
    nn,
    order,
    pools,
    products,
    programs,
    random,
    reduce,
    series,
    shape,
    signal,
    sizes,
    special,
)
from .registry import Call, Rule, find_rule

__all__ = ["Call", "find_rule", "moves_data"]


def moves_data(rule: Rule) -> bool:
    """Whether the rule is of a family that does no arithmetic on its operands."""
    return rule.__module__ in (
        family.__name__ for family in (control, creation, index, programs, random, shape)
    )
