"""The two calls that torch.compile records without looking inside.

Importing its tracer takes a second, so this module is imported only by code that is being traced.
"""

import torch

from cofactor.torch import _eager, _operator

call = torch.compiler.allow_in_graph(_eager.call)
run_by_key = torch.compiler.allow_in_graph(_operator.run_by_key)
