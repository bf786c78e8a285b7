"""Sharing a kernel's tasks among threads."""

import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from commands import PATTERNS, TRAIN, call

from wapyti.compiled import tasks
from wapyti.compiled.machine import CHECKED
from wapyti.compiled.threads import Team
from wapyti.features import stream
from wapyti.lazy import cached_property
from wapyti.objectives.gradient.screening import _close_up
from wapyti.objectives.gradient.uniform_pairs import COLUMNS, _total


def times_done(team, n_tasks):
    ones = np.ones((1, n_tasks * COLUMNS), np.float32)
    total = np.zeros(n_tasks * COLUMNS, np.float32)
    team.run(_total, n_tasks, ones, total)
    return set(total.tolist())


@pytest.mark.parametrize("size", [1, 2, 3, 16])
def test_every_task_is_done_once(size):
    team = Team(size)
    for run, n_tasks in enumerate(np.random.default_rng(size).integers(1, 40, 1000).tolist()):
        assert times_done(team, n_tasks) == {1}
        if run % 100 == 0:
            time.sleep(0.01)  # the workers fall asleep


def serve_alone(kernel, n_tasks, *args):
    """As if only the last of three threads ever got a core. Returns whether the kernel raised."""
    queue, sleepers = tasks.make_queue(3), np.empty(3, np.int64)
    kernel.record(queue[tasks.SEAT + tasks.RECORD :].ctypes.data, (queue, *args))
    assert sleepers[: tasks.offer(queue, 3, 1, n_tasks, sleepers)].tolist() == [1, 2]
    tasks.serve(queue, 2, 0)
    return tasks.close(queue, 3)


def test_a_worker_replays_the_call_and_helps_the_other_seats():
    sums = np.arange(14 * COLUMNS, dtype=np.float32).reshape(2, -1)
    total = np.zeros(7 * COLUMNS, np.float32)
    assert not serve_alone(_total, 7, sums, total)
    assert np.array_equal(total, sums.sum(axis=0))


def test_an_idle_worker_waits_by_the_clock_and_then_sleeps():
    queue, sleepers = tasks.make_queue(2), np.empty(2, np.int64)
    tasks.offer(queue, 2, 1, 0, sleepers)
    tasks.close(queue, 2)
    start = time.perf_counter_ns()
    tasks.serve(queue, 1, 20_000_000)
    assert time.perf_counter_ns() - start >= 20_000_000
    assert tasks.offer(queue, 2, 1, 0, sleepers) == 1


@pytest.mark.skipif(not CHECKED, reason="only then can a kernel raise")
def test_a_failure_on_a_worker_is_reported():
    bounds, too_short = np.arange(4), np.zeros(1, np.int32)
    assert serve_alone(_close_up, 3, bounds, too_short, bounds, np.zeros(3, np.int64))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_team_works_in_a_forked_child():
    team = Team(3)
    times_done(team, 9)
    if (child := os.fork()) == 0:
        os._exit(times_done(team, 9) != {1})
    assert os.waitpid(child, 0)[1] == 0


def test_a_lazy_attribute_takes_no_lock_that_a_fork_could_inherit():
    both = threading.Barrier(2, timeout=10)

    class Lazy:
        @cached_property
        def place(self):
            return both.wait()

    assert sorted(Team(2).together(lambda: Lazy().place, lambda: Lazy().place)) == [0, 1]


@pytest.mark.parametrize("size", [1, 2, 5])
def test_jobs_may_nest_and_keep_their_order(size):
    team = Team(size)

    def row(i):
        return lambda: team.together(*(lambda j=j: (i, j) for j in range(4)))

    assert team.together(*map(row, range(3))) == [[(i, j) for j in range(4)] for i in range(3)]
    with pytest.raises(ZeroDivisionError):
        team.together(lambda: 1 / 0, lambda: 1)


def test_a_team_works_after_the_main_thread_has_ended():
    code = "import threading; from wapyti.compiled.threads import Team\n"
    code += "job = lambda: print(threading.main_thread().join(), Team(2).together(int, str))\n"
    code += "threading.Thread(target=job).start()"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"None [0, '']\n"


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize(("bad_job", "error"), [(3, ZeroDivisionError), (99, KeyError)])
def test_a_stream_keeps_its_order_and_errors_their_turn(size, bad_job, error):
    def items():
        yield from range(5)
        raise KeyError

    results = []
    with pytest.raises(error):
        results.extend(Team(size).map(lambda i: i + 0 // (i - bad_job), items()))
    assert results == list(range(min(bad_job, 5)))


@pytest.mark.parametrize("patterns", [PATTERNS, b"u:%x[0,0]\nb:%x[-1,0]\n"])
def test_reading_in_many_batches_numbers_alike(patterns, put, monkeypatch):
    data = put("data", b"".join(TRAIN.replace(b"a", b"a%d" % (i % 7)) for i in range(30)))
    args = "train", "-i", 3, "-p", put("patterns", patterns), data
    wanted = call(*args, "-t", 1).out
    monkeypatch.setattr(stream, "BATCH_BYTES", 100)
    assert call(*args, "-t", 1).out == call(*args, "-t", 4).out == wanted
