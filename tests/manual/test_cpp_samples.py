"""Each C++ sample of the manual is an excerpt of code that is compiled and tested."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCES = ["tests/manual/samples_test.cc", "frontends/onnx/expansions/activations.cc"]


def bare(code):
    return re.sub(r"//.*|\s", "", code)


def test_the_cpp_samples_are_excerpts():
    tested = bare("".join((ROOT / path).read_text() for path in SOURCES))
    manual = "".join(page.read_text() for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    samples = re.findall(r"^```cpp\n(.*?)^```", manual, re.MULTILINE | re.DOTALL)
    assert len(samples) >= 4
    assert [sample for sample in samples if bare(sample) not in tested] == []
