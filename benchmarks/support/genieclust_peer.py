"""Time genieclust, which has no wheel for Python 3.15, in the Python 3.14 environment that ``make bench`` creates.

The peer's process runs this file as a script and times only the call, so its start and the transfer of arrays are free.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

PEER_PYTHON = Path(__file__).parents[2] / ".venv-peers" / "bin" / "python"
_N_REPEATS, _MIN_TOTAL_SECONDS = 3, 0.2


def time_single_linkage(points: np.ndarray, n_clusters: int) -> tuple[float, np.ndarray]:
    """Return the seconds and the labels of genieclust's single linkage."""
    return _run_in_peer_environment(points=points, n_clusters=n_clusters)


def time_dunn_index(points: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Return the seconds and the value of genieclust's Dunn index."""
    seconds, value = _run_in_peer_environment(points=points, labels=labels)
    return seconds, float(value)


def _run_in_peer_environment(**arrays: Any) -> tuple[float, np.ndarray]:
    if not PEER_PYTHON.exists():
        raise RuntimeError("genieclust's environment is missing. Create it with: make bench-setup")
    with tempfile.TemporaryDirectory() as directory:
        np.savez(path := Path(directory, "arrays.npz"), **arrays)
        subprocess.run([PEER_PYTHON, "-P", __file__, path], check=True)
        with np.load(path) as output:
            return float(output["seconds"]), output["value"]


def _serve_request(path: str) -> None:
    from genieclust import Genie
    from genieclust.cluster_validity import generalised_dunn_index

    with np.load(path) as stored:
        arrays = dict(stored)
    times: list[float] = []
    while len(times) < _N_REPEATS and sum(times) < _MIN_TOTAL_SECONDS:
        start = time.perf_counter()
        if "labels" in arrays:
            value = generalised_dunn_index(arrays["points"], arrays["labels"], 1, 1)
        else:
            value = Genie(n_clusters=int(arrays["n_clusters"]), gini_threshold=1).fit_predict(arrays["points"])
        times.append(time.perf_counter() - start)
    np.savez(path, seconds=min(times), value=value)


if __name__ == "__main__":
    _serve_request(sys.argv[1])
