"""Maps a model over a chunked array on Dask's distributed scheduler.

It reads measurements [n, 2] from one .npy file, and writes their log-likelihoods to another.
"""

import argparse
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, get_task_stream
from numpy.typing import NDArray

import cofactor


def log_likelihood(z: NDArray[np.float32], session: cofactor.Session) -> NDArray[np.float32]:
    return np.asarray(session.run(["log_likelihood"], {"z": z})[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements")
    parser.add_argument("result")
    parser.add_argument("--rows", type=int, default=100_000, help="in a chunk")
    parser.add_argument(
        "--scheduler", help="its address; by default, two local workers are started"
    )
    arguments = parser.parse_args()

    z = da.from_array(np.load(arguments.measurements).astype(np.float32), (arguments.rows, 2))
    # One thread for each run, since Dask has a run going on each core.
    session = cofactor.Session(Path(__file__).with_name("kalman_update.onnxtxt"), threads=1)
    cluster = arguments.scheduler or LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None
    )
    with Client(cluster) as client, get_task_stream() as stream:
        # Each worker unpickles the session once, and keeps it with its plans. None needs the file.
        shared = client.scatter(session, broadcast=True)
        scores = z.map_blocks(log_likelihood, shared, drop_axis=1, meta=np.empty(0, np.float32))
        np.save(arguments.result, scores.compute())
    workers = {task["worker"] for task in stream.data}
    print(f"{z.npartitions} chunks ran on {len(workers)} workers")


if __name__ == "__main__":
    main()
