"""PyTorch's own samples of its operators, in float64: each is right or refused.

A seeded sample runs by default, and all of them with --all-operators.
"""

import random
from pathlib import Path

from operator_database import OPERATORS, check, samples_of

from cofactor.torch.exporter import ExportError

LISTED = (Path(__file__).parent / "refused_operators.txt").read_text().splitlines()
REFUSED = {name for line in LISTED if not line.startswith("#") for name in line.split()}


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        names = sorted(OPERATORS)
        whole = metafunc.config.getoption("--all-operators")
        metafunc.parametrize("name", names if whole else random.Random(0).sample(names, 60))


def test_an_operator(name, request):
    samples = samples_of(name)
    most = 12 if request.config.getoption("--all-operators") else 2
    refusals = []
    for sample in random.Random(name).sample(samples, min(most, len(samples))):
        try:
            check(sample)
        except ExportError as error:
            refusals.append(str(error))
    assert name in REFUSED or refusals == []


def test_nine_in_ten_export():
    assert len(REFUSED & OPERATORS.keys()) <= len(OPERATORS) / 10
