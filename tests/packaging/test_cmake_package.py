"""Another CMake project builds an example against what `cmake --install` gives."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def output_of(*command):
    return subprocess.check_output(command, text=True)


def test_an_installed_package_builds_the_example_after_it_has_moved(programs, tmp_path):
    output_of("cmake", "--install", programs.parent, "--prefix", tmp_path / "first")
    prefix, build = (tmp_path / "first").rename(tmp_path / "second"), tmp_path / "build"
    output_of("cmake", "-S", ROOT / "examples", "-B", build, "-GNinja", f"-Dcofactor_ROOT={prefix}")
    output_of("cmake", "--build", build, "--target", "inverse_gradient")
    assert output_of(build / "inverse_gradient") == output_of(programs / "inverse_gradient")
    for program in build / "inverse_gradient", prefix / "bin/cofactor":
        assert f"libcofactor.so => {prefix}" in output_of("ldd", program)


def test_only_the_public_headers_are_installed_and_an_operator_needs_no_other(programs, tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    output_of("cmake", "--install", programs.parent, "--prefix", prefix)
    assert len(list(prefix.rglob("*.h"))) <= 55
    output_of("cmake", "-S", ROOT / "examples", "-B", build, "-GNinja", f"-Dcofactor_ROOT={prefix}")
    output_of("cmake", "--build", build, "--target", "custom_operator")
    assert output_of(build / "custom_operator") == output_of(programs / "custom_operator")
