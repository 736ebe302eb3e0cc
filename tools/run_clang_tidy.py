"""Runs clang-tidy on every C++ and CUDA file of a configured build: run_clang_tidy.py BUILD."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def clang_flags(command: str) -> list[str]:
    """The include paths and definitions of a command for GCC or nvcc, as Clang takes them."""
    compiler, *words = shlex.split(command)
    flags = ["-std=c99" if words[-1].endswith(".c") else "-std=gnu++20"]
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word == "-isystem":
            flags += [word, following]
        elif word.startswith(("-I", "-D")):
            flags.append(word)
    if Path(compiler).name == "nvcc":
        toolkit = Path(compiler).resolve().parent.parent
        # The pass for the host parses the device's code as well.
        flags += [
            "-xcuda",
            "--cuda-host-only",
            f"--cuda-path={toolkit}",
            "-Wno-unknown-cuda-version",
        ]
    return flags


def check(entry: dict[str, str]) -> bool:
    command = ["clang-tidy", "--quiet", entry["file"], "--", *clang_flags(entry["command"])]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout, result.stderr, flush=True)
    return result.returncode == 0


def main(build: str) -> int:
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failed = list(pool.map(check, entries)).count(False)
    print(f"clang-tidy: {failed} of {len(entries)} translation units have findings")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
