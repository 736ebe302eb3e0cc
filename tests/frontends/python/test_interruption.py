"""Stopping a run that would never end."""

import signal
import threading
import time

import numpy as np
import onnx
import pytest

from cofactor import Session

COUNTER = """g (int64 n, double x) => (double y) {
    y = Loop <body = b (int64 i, bool going, double count) => (bool go_on, double next) {
        go_on = Identity(going) one = Constant <value = double {1}> () next = Add(count, one)
    }> (n, "", x)}"""
FOREVER = {"n": 2**62, "x": 0}


def test_ctrl_c_stops_a_run_during_which_other_threads_work(parse):
    session = Session(parse(COUNTER))
    main = threading.get_ident()
    clock = time.pthread_getcpuclockid(main)

    def interrupt_once_it_runs(start):
        while time.clock_gettime(clock) < start + 0.2:
            time.sleep(0.01)
        signal.pthread_kill(main, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_it_runs, args=[time.clock_gettime(clock)]).start()
    with pytest.raises(KeyboardInterrupt):
        session.run(None, FOREVER, timeout=60)
    signal.signal(signal.SIGINT, previous)
    assert session.run(None, {"n": 5, "x": 2}) == [7]


def test_a_signal_handler_that_returns_may_use_the_session(parse):
    session, seen = Session(parse(COUNTER)), []
    handler = lambda *_: seen.extend(session.run(None, {"n": 5, "x": 2}))  # noqa: E731
    previous = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    with pytest.raises(TimeoutError, match=r'Loop "y": .*the time limit of 0.3 s has passed'):
        session.run(None, FOREVER, timeout=0.3)
    signal.signal(signal.SIGALRM, previous)
    assert seen == [7]


def test_the_interpreter_exits_while_a_daemon_thread_runs(python, parse, tmp_path):
    onnx.save(parse(COUNTER), tmp_path / "model.onnx")
    script = f"""if True:
        import sys, threading, time, cofactor
        class SlowToExit:
            def __del__(self, sleep=time.sleep): sleep(0.3)
        sys.modules["slow"] = SlowToExit()
        run = cofactor.Session(sys.argv[1]).run
        threading.Thread(target=run, args=(None, {FOREVER}), daemon=True).start()
        time.sleep(0.2)
        print("done")"""
    assert python("-c", script, tmp_path / "model.onnx") == "done\n"


def test_the_command_stops_a_loop(refused, cofactor, model, device):
    flags = [model(COUNTER), "--device", device, "-i", "x=2"]
    says = "the time limit of 0.2 s has passed"
    refused("run", *flags, "-i", f"n={2**62}", "-o", "y.npy", "--timeout", 0.2, says=says, status=1)
    refused("run", *flags, "-i", "n=5", "--timeout", 0, says="--timeout")
    cofactor("run", *flags, "-i", "n=5", "-o", "y.npy", "--timeout", 200)
    assert np.load("y.npy") == 7


def test_the_command_stops_inside_a_node(refused, model):
    np.save("a.npy", np.random.default_rng(0).random((5000, 5000), np.float32))
    path = model("g (float[n,n] a) => (complex64[n] w) {w = cofactor.linalg.Eig(a)}")
    says = "the time limit of 1 s has passed"
    refused("run", path, "-i", "a.npy", "--timeout", 1, "--threads", 1, says=says, status=1)
