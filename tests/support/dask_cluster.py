"""A dask cluster that starts quickly, and the loss of one of its workers."""

from distributed import Client


def create_client(n_workers):
    """Return a client of workers in this process, which is not dask's default scheduler."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False, "memory_limit": 0}
    return Client(n_workers=n_workers, threads_per_worker=1, processes=False, protocol="tcp", **options)


def close_worker_before(owner, function_name, client, monkeypatch):
    """Make the next call of a function first close the worker that holds the most results, which are then lost."""
    function = getattr(owner, function_name)

    def close_and_call(*arguments, **keywords):
        monkeypatch.setattr(owner, function_name, function)
        worker = max(client.cluster.workers.values(), key=lambda worker: len(worker.data))
        assert len(worker.data) > 0
        client.sync(worker.close)
        return function(*arguments, **keywords)

    monkeypatch.setattr(owner, function_name, close_and_call)
