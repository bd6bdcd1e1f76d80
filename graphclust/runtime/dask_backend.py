"""Run portable tasks on a dask.distributed cluster."""

import operator
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any


def iter_remote_results[T, R](client: Any, function: Callable[[T], R], tasks: Sequence[T]) -> Iterator[R]:
    """Compute ``function(task)`` on the workers, and yield the results in task order.

    Parameters
    ----------
    client : dask.distributed.Client
        The cluster.
    function : callable
        A picklable function. It is sent once, with the arrays that it holds.
    tasks : sequence
        The argument of each call.
    """
    # Submitted as a task and not scattered, the function stays with the scheduler, which can replace a dead worker.
    remote_function = client.submit(pickle.loads, pickle.dumps(function, pickle.HIGHEST_PROTOCOL), pure=False)
    buffer_size = 2 * max(1, sum(client.nthreads().values()))
    futures: deque[Any] = deque()
    try:
        for task in tasks:
            futures.append(client.submit(operator.call, remote_function, task, pure=False))
            if len(futures) > buffer_size:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        client.cancel([remote_function, *futures])
