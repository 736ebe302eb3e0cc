"""The rules of the source tree that the build cannot enforce."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def sources(folder):
    return [
        path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cc", ".cu", ".cuh")
    ]


def test_no_family_includes_the_kernels_of_another():
    includes = [
        (path.relative_to(ROOT), family)
        for path in sources("ops")
        for family in re.findall(
            r'#include "cofactor/ops/(\w+)/(?:\w+/)*(?:cpu|cuda)/', path.read_text()
        )
    ]
    assert includes
    assert [(path, family) for path, family in includes if path.parts[1] != family] == []


def test_fusion_knows_no_operator_by_its_name():
    assert sources("ops/fusion")
    assert [
        path
        for path in sources("ops/fusion")
        if re.search(r"op(->|\.)(name|domain)", path.read_text())
    ] == []
