"""Jobs on real dask worker processes, on loopback, give the local result."""

import os
import signal

import numpy as np
import pytest
from distributed import Client, LocalCluster

import graphclust
from graphclust.runtime.progress import listen_to_progress
from tests.support.planted_clusters import make_blobs, make_planted_graph


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as connected:
        yield connected


JOBS = {
    "forest on points": lambda **options: (
        graphclust.forest_clusters(make_blobs(3000, 4, 2, 3)[0], **options).confidence
    ),
    "forest on a graph": lambda **options: (
        graphclust.forest_clusters(make_planted_graph(3, 200, 5, 3)[0], 3, **options).confidence
    ),
    "draws": lambda **options: (
        graphclust.sample_forests(make_planted_graph(2, 99, 5, 1)[0], root_weight=0.1, **options).parents
    ),
    "chains": lambda **options: graphclust.forest_posterior(make_blobs(60, 2, 2, 6)[0], n_draws=40, **options).parents,
    "ensemble": lambda **options: (
        graphclust.ensemble_clusters(make_planted_graph(3, 60, 8, 2)[0], 3, n_runs=6, **options).confidence
    ),
    "neighbors": lambda **options: graphclust.neighbor_graph(make_blobs(5000, 4, 40, 3)[0], **options).es["distance"],
}


@pytest.mark.parametrize("name", JOBS)
def test_job_on_workers_equals_local_result(client, name):
    def count_tasks():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    local, before = JOBS[name](), count_tasks()
    assert np.array_equal(JOBS[name](client=client), local)
    assert count_tasks() > before


def test_job_with_killed_worker_equals_local_result(client):
    local, worker_pids = JOBS["forest on points"](), list(client.run(os.getpid).values())[:1]

    def kill_worker(stage, done, total):
        if stage == "Drawing forests" and done == 5 and worker_pids:
            os.kill(worker_pids.pop(), signal.SIGKILL)

    with listen_to_progress(kill_worker):
        assert np.array_equal(JOBS["forest on points"](client=client), local)
    assert not worker_pids
