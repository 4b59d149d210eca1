import threading
import time
from itertools import count

import pytest

from aegis.core import parallel


def test_results_come_in_order_and_tasks_may_wait_for_tasks():
    def late(number):
        time.sleep(0.01 * (number % 2 == 0))
        return number

    outer = range(3 * parallel.WORKERS)
    assert parallel.each(lambda first: parallel.each(late, range(first, first + 3)), outer) == [
        [first, first + 1, first + 2] for first in outer
    ]


def test_only_a_few_items_are_taken_ahead():
    items = count()
    assert next(parallel.lazily(str, items)) == "0"
    assert next(items) == parallel.WORKERS + 1


def test_a_tasks_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel.each(lambda number: 1 / number, [2, 0, 1])


def test_work_that_fills_a_wait_ends_with_it():
    started, finished = threading.Event(), []

    def work(number):
        started.set()
        time.sleep(0.01)
        finished.append(number)

    with parallel.meanwhile(work, count()):
        assert started.wait(30)
    at_the_end = list(finished)
    time.sleep(0.05)
    assert finished == at_the_end == list(range(len(finished))) != []
