import os
import threading
import time
from functools import partial

import pytest

from stapes.nn.cores import cpu_quotas, usable_cores
from stapes.nn.threads import POOL_SIZE, OrderedWork, Share, threads_for_pass


def squares(n, threads):
    work = OrderedWork(threads)
    return [result for number in range(n) for result in work.add(partial(pow, number, 2))] + work.finish()


def test_threads_follow_the_cores_and_not_the_callers():
    def thread_of_job():
        time.sleep(0.002)
        return threading.current_thread()

    futures = [Share(8).submit(thread_of_job) for _ in range(8 * POOL_SIZE)]
    assert 1 < len({future.result(timeout=30) for future in futures}) <= POOL_SIZE


def test_a_share_of_one_runs_its_jobs_in_turn():
    steps = []

    def job(number):
        steps.append(number)
        time.sleep(0.002)
        steps.append(number)

    with Share(1) as share:
        share.map(job, range(10))
    assert steps == sorted([*range(10)] * 2)


def test_jobs_that_fill_the_pool_can_start_jobs_of_their_own():
    full = threading.Barrier(POOL_SIZE, timeout=30)

    def job(n):
        full.wait()
        found = squares(n, threads=3)
        full.wait()
        return found

    expected = [number**2 for number in range(20)]
    assert list(Share(POOL_SIZE).map(job, [20] * POOL_SIZE, timeout=30)) == [expected] * POOL_SIZE


def test_a_pass_gets_helpers_only_when_its_recording_has_no_other_job():
    work, both_running = OrderedWork(2), threading.Barrier(2, timeout=30)

    def beside_another():
        both_running.wait()
        threads = threads_for_pass(2)
        both_running.wait()
        return threads

    assert work.add(partial(beside_another)) + work.add(partial(beside_another)) + work.finish() == [1, 1]
    assert work.add(partial(threads_for_pass, 2)) + work.finish() == [min(usable_cores(), 2)]


def test_a_failure_is_raised_in_its_turn():
    work = OrderedWork(2)
    work.add(partial(divmod, 1, 0))
    with pytest.raises(ZeroDivisionError):
        work.finish()


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_child_gets_threads_of_its_own():
    assert list(Share(POOL_SIZE).map(time.sleep, [0.01] * POOL_SIZE)) == [None] * POOL_SIZE
    if (child := os.fork()) == 0:
        try:
            os._exit(Share(1).submit(abs, -7).result(timeout=30))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, [2]),
        ("0::/a.slice/b.service", {"a.slice/cpu.max": "50000 100000", "a.slice/b.service/cpu.max": "max 100000"}, [1]),
        ("3:cpu,cpuacct:/docker/id", {"cpu,cpuacct/cpu.cfs_quota_us": "3", "cpu,cpuacct/cpu.cfs_period_us": "1"}, [3]),
        ("1:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
    ids=["container", "systemd", "version 1", "none"],
)
def test_a_quota_is_found_in_any_group_that_holds_the_process(tmp_path, groups, files, expected):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{name}": files[name] for name in files}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(cpu_quotas(tmp_path)) == expected
