import time
from collections.abc import Callable
from typing import Any


def time_runs(run: Callable[[], Any], min_runs: int, total_seconds: float) -> list[float]:
    times: list[float] = []
    spent = 0.0
    while len(times) < min_runs or spent < total_seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
        spent += times[-1]
    return times
