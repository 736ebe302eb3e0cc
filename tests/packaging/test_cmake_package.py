"""What `cmake --install` gives works after it has moved, with nothing from the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MODEL = ROOT / "examples/kalman_update.onnxtxt"
# The system's compilers, and none of the paths that ./dev sets.
ENVIRONMENT = {"PATH": os.defpath}


def output_of(*command, **more):
    return subprocess.check_output(command, text=True, env=ENVIRONMENT | more)


@pytest.fixture(scope="module")
def prefix(programs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    output_of(shutil.which("cmake"), "--install", programs.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "second")


def assert_self_contained(program, prefix):
    loaded = re.findall(r"=> (.*)", output_of("ldd", program))
    assert any(path.startswith(str(prefix)) for path in loaded)
    from_system = [path for path in loaded if not path.startswith(str(prefix))]
    assert [
        path for path in from_system if not re.search(r"/lib(c|m|dl|rt|pthread)\.so", path)
    ] == []


def test_no_file_names_the_checkout_as_a_place_to_look(prefix):
    for binary in [prefix / "bin/cofactor", *prefix.glob("lib/*.so")]:
        assert str(ROOT) not in output_of("readelf", "--dynamic", binary)
    for text in [*prefix.rglob("*.cmake"), *prefix.rglob("*.pc")]:
        assert str(ROOT) not in text.read_text()
    assert_self_contained(prefix / "bin/cofactor", prefix)
    assert "state" in output_of(prefix / "bin/cofactor", "run", MODEL, "-i", "z=[[1,2]]")


def test_onnx_runtime_loads_our_library(prefix, downloaded, tmp_path):
    downloaded("onnxruntime")
    library, wrapped = prefix / "lib/libcofactor_onnxruntime.so", tmp_path / "wrapped.onnx"
    assert_self_contained(library, prefix)
    output_of(prefix / "bin/cofactor", "for-onnxruntime", MODEL, "-o", wrapped)
    script = f"""if True:
        import onnxruntime
        options = onnxruntime.SessionOptions()
        options.register_custom_ops_library({str(library)!r})
        session = onnxruntime.InferenceSession({str(wrapped)!r}, options)
        print("%.4f" % session.run(["log_likelihood"], {{"z": [[1, 0.5]]}})[0][0])"""
    # ONNX Runtime would load the system's libstdc++, which may be older than ours.
    environment = {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "LD_PRELOAD": str(prefix / "lib/cofactor/libstdc++.so.6"),
    }
    assert output_of(sys.executable, "-c", script, **environment) == "-2.6964\n"


def test_cmake_builds_the_examples(prefix, programs, tmp_path):
    """Eigen is the example's own dependency."""
    eigen = (
        f"-DEigen3_DIR={next(Path(shutil.which('cmake')).parents[1].glob('share/eigen3/cmake'))}"
    )
    output_of(
        shutil.which("cmake"),
        "-S",
        ROOT / "examples",
        "-B",
        tmp_path,
        f"-Dcofactor_ROOT={prefix}",
        eigen,
    )
    for example, *arguments in ["inverse_gradient"], ["custom_operator"], ["from_c", MODEL]:
        output_of("make", "-C", tmp_path, example)
        assert output_of(tmp_path / example, *arguments) == output_of(
            programs / example, *arguments
        )
        assert_self_contained(tmp_path / example, prefix)


@pytest.mark.parametrize(
    ("compiler", "example", "arguments"),
    [(["cc", "-std=c99"], "from_c.c", [MODEL]), (["c++", "-std=c++20"], "custom_operator.cc", [])],
)
def test_pkg_config_builds_them(prefix, programs, tmp_path, compiler, example, arguments):
    flags = output_of(
        "pkg-config", "--cflags", "--libs", "cofactor", PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig"
    )
    output_of(*compiler, ROOT / "examples" / example, *flags.split(), "-o", tmp_path / "program")
    expected = output_of(programs / Path(example).stem, *arguments)
    assert output_of(tmp_path / "program", *arguments) == expected
    assert_self_contained(tmp_path / "program", prefix)


def test_the_part_for_the_cpu_is_small(programs, tmp_path):
    output_of(
        shutil.which("cmake"),
        "--install",
        programs.parent,
        "--prefix",
        tmp_path,
        "--component",
        "cpu",
    )
    assert not list(tmp_path.rglob("*cuda.so"))
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 85e6
    assert len([path for path in tmp_path.rglob("*.h") if "absl" not in path.parts]) <= 58
