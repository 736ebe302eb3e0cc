"""One step of a 15-state filter, called from C++, beside Eigen and CasADi's generated C."""

import os
import subprocess
import tempfile
from contextlib import chdir

from torch.func import jacfwd

from cofactor import Model
from cofactor.torch import export

from .runners import built
from .workloads import navigation
from .workloads.casadi_navigation import casadi_step


def race() -> int:
    """Prints the times, and returns an exit status."""
    program = built("bin/step_latency")
    with tempfile.TemporaryDirectory() as name, chdir(name):
        casadi_step().generate("casadi_step.c")
        export(navigation.analytic_step, navigation.eskf_args(), "by_hand.onnx")
        export(navigation.autodiff_step(jacfwd), navigation.eskf_args(), "jacfwd.onnx")
        for model in "by_hand", "jacfwd":
            Model(f"{model}.onnx").to_c(f"{model}.c")
        flags = ["-O3", "-march=native", "-shared", "-fPIC", "-o", "generated.so"]
        sources = ["casadi_step.c", "by_hand.c", "jacfwd.c"]
        subprocess.run([os.environ.get("CC", "cc"), *flags, *sources, "-lm"], check=True)
        return subprocess.run([program], check=False).returncode
