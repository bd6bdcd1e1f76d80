import multiprocessing
import threading
import time

import pytest

import graphclust
from graphclust.runtime.parallel import iter_cancellable_ranges, run_tasks


def test_run_tasks_keeps_order_and_propagates_errors():
    with graphclust.threads(4):
        assert run_tasks(lambda i: i * i, range(50)) == [i * i for i in range(50)]
        with pytest.raises(ZeroDivisionError):
            run_tasks(lambda i: 1 / (i - 20), range(50))


def test_run_tasks_after_error_cancels_long_task():
    started, ended, steps = threading.Event(), threading.Event(), []

    def run_task(index):
        if index == 0:
            started.wait()
            raise KeyError
        try:
            for bounds in iter_cancellable_ranges(5000, 1):
                started.set()
                steps.append(bounds)
                time.sleep(0.01)
        finally:
            ended.set()

    with graphclust.threads(2), pytest.raises(KeyError):
        run_tasks(run_task, [0, 1])
    assert ended.wait(120)
    assert len(steps) < 5000


def test_run_tasks_nested_with_own_threads_does_not_deadlock():
    def sum_products(factor):
        with graphclust.threads(2):
            return sum(run_tasks(lambda value: factor * value, range(4)))

    with graphclust.threads(2):
        assert run_tasks(sum_products, range(4)) == [0, 6, 12, 18]


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_run_tasks_in_forked_process_starts_new_threads():
    with graphclust.threads(2):
        run_tasks(time.sleep, [0.01, 0.01])
        process = multiprocessing.get_context("fork").Process(target=run_tasks, args=(abs, range(4)), daemon=True)
        process.start()
    process.join(60)
    assert process.exitcode == 0
