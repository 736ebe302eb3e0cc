"""Makes an installed package self-contained: bundle.py PACKAGE SOURCE NM STRIP.

The libraries that its binaries load are copied from SOURCE into PACKAGE/lib. They and all their
symbols get new names, so that they cannot meet the libstdc++, protobuf, ONNX or BLAS of another
package in the same process.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

# A process has room for only one C library and one unwinder.
SYSTEM = re.compile(r"lib(c|m|mvec|dl|rt|pthread|util|gcc_s)\.so")
NVIDIA = re.compile(r"lib(cublas|cublasLt|cufft|cusolver|cusparse|nvJitLink|nvrtc)\.so")
# NVIDIA's packages from PyPI come first, since PyTorch needs its own versions of them.
NVIDIA_FOLDERS = ["$ORIGIN/../../nvidia/cu13/lib", "/usr/local/cuda/lib64"]


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def dependencies(binaries: Iterable[Path], folders: str) -> dict[str, Path]:
    """All that they load, directly or not, by the names that they ask for."""
    listing = run("env", f"LD_LIBRARY_PATH={folders}", "ldd", *binaries)
    found = re.findall(r"^\s*(\S+) => (/.*) \(0x", listing, re.MULTILINE)
    return {name: Path(path) for name, path in found if not NVIDIA.match(name)}


def defined_symbols(nm: str, libraries: Iterable[Path]) -> set[str]:
    listing = run(nm, "--dynamic", "--defined-only", *libraries)
    # The type A marks the name of a symbol version.
    return set(re.findall(r"^[0-9a-f]+ [^A] ([^@\s]+)", listing, re.MULTILINE))


def main(package: Path, source: str, nm: str, strip: str) -> None:
    folder = package / "lib"
    own = [*package.glob("*.so"), *folder.iterdir()]
    needed = dependencies(own, f"{folder}:{source}")
    system = [path for name, path in needed.items() if SYSTEM.match(name)]
    copies = {
        name: Path(shutil.copy(path, folder / name.replace("lib", "libcofactor-", 1)))
        for name, path in needed.items()
        if path not in system and not (folder / name).exists()
    }
    binaries = [*own, *copies.values()]
    run(strip, *binaries)

    with tempfile.NamedTemporaryFile("w") as new_names:
        symbols = defined_symbols(nm, copies.values()) - defined_symbols(nm, system)
        new_names.writelines(f"{symbol} cofactor_{symbol}\n" for symbol in symbols)
        new_names.flush()
        run("patchelf", "--rename-dynamic-symbols", new_names.name, *binaries)
    for copy in copies.values():
        run("patchelf", "--set-soname", copy.name, copy)
    replacements = [
        word for old, new in copies.items() for word in ("--replace-needed", old, new.name)
    ]
    run("patchelf", *replacements, *binaries)
    for binary in binaries:
        search = ["$ORIGIN" if binary.parent == folder else "$ORIGIN/lib"]
        search += NVIDIA_FOLDERS if binary.name == "libcofactor_cuda.so" else []
        run("patchelf", "--set-rpath", ":".join(search), binary)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
