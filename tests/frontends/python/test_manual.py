"""Each page's Python and `cofactor` commands run in turn, and print what their comments say."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
SAMPLE = re.compile(r"^```(python\n|sh\n(?=cofactor ))(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    p for p in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]) if SAMPLE.search(p.read_text())
]


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_samples(cofactor, capsys, page):
    Path("examples").symlink_to(ROOT / "examples")
    names = {"__name__": "sample"}
    for language, code in SAMPLE.findall(page.read_text()):
        if language == "sh\n":
            for line in code.splitlines():
                cofactor(*shlex.split(line, comments=True)[1:])
            continue
        exec(compile(code, str(page), "exec"), names)
        promised = re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
        assert capsys.readouterr().out.splitlines() == promised
