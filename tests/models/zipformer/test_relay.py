import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest

from stapes.models.zipformer.relay import Relay
from stapes.nn.threads import OrderedWork


def run(encode, n_passes, threads):
    relay, work = Relay(encode), OrderedWork(threads)
    return [result for number in range(n_passes) for result in work.add(relay.plan(number))] + work.finish()


def test_passes_overlap_but_never_overtake_or_share_a_stage():
    visits, all_under_way = [[], [], []], threading.Barrier(3, timeout=30)

    def encode(number, enter_stage):
        for stage, seen in enumerate(visits):
            if stage:
                enter_stage(stage)
            seen.append(number)
            if number + stage == 2:
                all_under_way.wait()
            seen.append(number)
        return number

    assert run(encode, 50, threads=4) == list(range(50))
    assert visits == [sorted([*range(50)] * 2)] * 3


def test_a_pass_does_not_wait_for_ever_for_one_that_was_dropped():
    relay = Relay(lambda number, enter_stage: number)
    relay.plan(0)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(relay.plan(1))
        relay.abandon()
        assert isinstance(waiting.exception(timeout=30), CancelledError)


def test_a_pass_that_fails_holds_up_no_other():
    finished = threading.Semaphore(0)

    def encode(number, enter_stage):
        if number == 0:
            raise MemoryError
        enter_stage(1)
        finished.release()

    with pytest.raises(MemoryError):
        run(encode, 3, threads=2)
    assert [finished.acquire(timeout=30) for _ in range(2)] == [True, True]
