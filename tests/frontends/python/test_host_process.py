"""As a guest in a process: its limits on threads, its forks and its memory."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cofactor import linalg

COUNT_THREADS = """
import os
import numpy as np
from cofactor import linalg
linalg.svdvals(np.random.rand(600, 600))
linalg.inv(np.tile(np.eye(4), (100_000, 1, 1)))
print(len(os.listdir("/proc/self/task")))
"""

# A child that hangs is ended by its alarm.
FORK_BESIDE_A_THREAD = """
import os, signal, threading, time
import numpy as np
from cofactor import linalg
random = np.random.default_rng(0)
small, middle, large = (random.normal(size=s) for s in [(3000, 6, 6), (8, 100, 100), (300, 300)])
calls = [(linalg.inv, small), (linalg.eigvals, middle), (linalg.svdvals, large)]
expected, stop = [f(a) for f, a in calls], threading.Event()

def is_right():
    return all(np.allclose(f(a), y) for (f, a), y in zip(calls, expected))

def work():
    while not stop.is_set():
        is_right()

threading.Thread(target=work).start()
for _ in range(5):
    time.sleep(0.03)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if is_right() else 1)
    print(os.waitpid(child, 0)[1], end="", flush=True)
stop.set()
"""

# Prints whether the run made executable pages. With an argument, Linux forbids them (PR_SET_MDWE).
RUN_A_LOOP = """
import ctypes, sys
import numpy as np
import cofactor

def executable_pages():
    return [line for line in open("/proc/self/maps") if " r-xp 00000000 00:00 0 " in line]

if sys.argv[2:] and ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) != 0:
    print("no such rule")
    sys.exit()
before = executable_pages()
session, a = cofactor.Session(sys.argv[1]), np.random.default_rng(0).normal(size=(5, 64, 3, 3))
expected = first = np.ones((64, 3, 3))
for step in a:
    expected = np.tanh(np.linalg.solve(step, expected))
np.testing.assert_allclose(session.run(None, {"first": first, "a": a})[0], expected, atol=1e-10)
print(executable_pages() != before)
"""


def test_omp_num_threads_is_obeyed(python, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert python("-c", COUNT_THREADS) == "1\n"


def test_a_child_that_is_forked_beside_a_run_can_run(python):
    assert python("-c", FORK_BESIDE_A_THREAD) == "00000"


def test_a_host_that_forbids_executable_pages_gets_the_same_results(python, parse, tmp_path):
    model = parse("""g (double[64,3,3] first, double[5,64,3,3] a) => (double[64,3,3] y) {
        y = Scan<num_scan_inputs=1, body=b (double[64,3,3] x, double[64,3,3] step) => (next) {
            solved = cofactor.linalg.Solve(step, x)
            next = Tanh(solved)
        }>(first, a)
    }""")
    (path := tmp_path / "loop.onnx").write_bytes(model.SerializeToString())
    has_avx2 = "avx2" in Path("/proc/cpuinfo").read_text()
    assert python("-c", RUN_A_LOOP, path) == f"{has_avx2}\n"
    forbidden = python("-c", RUN_A_LOOP, path, "forbid")
    if forbidden == "no such rule\n":
        pytest.skip("needs Linux 6.3")
    assert forbidden == "False\n"


def test_linalg_gives_its_workspace_back(memory_limit):
    a = np.random.default_rng(0).standard_normal((100_000, 60), np.float32)
    linalg.pinv(a), linalg.svd(a, full_matrices=False), linalg.qr(a)
    memory_limit(40 << 20)
    assert_array_equal(linalg.inv(np.eye(100)), np.eye(100))
