import re
from pathlib import Path

from numpy.testing import assert_allclose

TUTORIAL = Path(__file__).parents[3] / "examples/extended_kalman.py"


def test_it_finds_the_noise_that_made_the_data(python, downloaded, device, tmp_path, monkeypatch):
    downloaded("torch"), downloaded("matplotlib")
    monkeypatch.chdir(tmp_path)
    printed = python(TUTORIAL, "--tracks", "500", "--device", device).splitlines()
    assert_allclose([float(x) for x in printed[0].split()[2:]], [0.1, 0.05, 0.5], rtol=0.05)
    assert float(re.sub(".*: ", "", printed[2])) < 0.5  # less than the noise of one range
    assert Path("track.png").read_bytes().startswith(b"\x89PNG")
