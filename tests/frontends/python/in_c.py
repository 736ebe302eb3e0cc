"""Compiles a model's C, and calls it as its header says."""

import ctypes
import re
import subprocess
import uuid

import numpy as np

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror"]


class InC:
    def __init__(self, source, compiler="gcc", *flags):
        self.name = name = source.stem
        self.header = source.with_suffix(".h").read_text()
        library = source.with_suffix(f".{uuid.uuid4().hex}.so")  # a path is loaded only once
        command = [compiler, *STRICT, *(flags or ["-O1"]), "-shared", "-fPIC", source, "-lm"]
        subprocess.run([*command, "-o", library], check=True)
        self.library = ctypes.CDLL(str(library))
        self.workspace_bytes = int(
            re.search(rf"{name.upper()}_WORKSPACE_BYTES (\d+)", self.header)[1]
        )

    def empty_outputs(self):
        found = re.findall(r"^ \*   out \w+: (\w+)\[(.*?)\]", self.header, re.MULTILINE)
        return [
            np.zeros([int(n) for n in re.findall(r"\d+", shape)], dtype) for dtype, shape in found
        ]

    def call(self, *arrays):
        """Takes the inputs and the outputs, and returns the code."""
        workspace = np.full(self.workspace_bytes + 8, 255, np.uint8)
        code = self.library[self.name](
            *(ctypes.c_void_p(a.ctypes.data) for a in (*arrays, workspace))
        )
        assert (workspace[-8:] == 255).all()
        return code

    def run(self, *inputs):
        outputs = self.empty_outputs()
        assert self.call(*(np.array(x, order="C") for x in inputs), *outputs) == 0
        return outputs

    def seed(self, seed):
        generator = np.zeros(2, np.uint64)
        self.library[f"{self.name}_seed"](
            ctypes.c_uint64(seed), ctypes.c_void_p(generator.ctypes.data)
        )
        return generator
