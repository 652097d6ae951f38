"""Work on other threads: many tasks at once, the next item early, or an action again and again."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

Task = TypeVar("Task")
Done = TypeVar("Done")


def in_parallel(work: Callable[[Task], Done], tasks: Iterable[Task], threads: int) -> list[Done]:
    """The results, in order. No task is started once one is seen to have failed.

    Unlike `Executor.map`, it draws tasks as threads fall free, so a generator is never held whole.
    """
    if threads == 1:
        return [work(task) for task in tasks]
    started, running = [], set()
    with ThreadPoolExecutor(threads) as pool:
        for task in tasks:
            started.append(pool.submit(work, task))
            running.add(started[-1])
            if len(running) == threads:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                if any(each.exception() for each in done):
                    break
    return [each.result() for each in started]


def one_ahead(items: Iterator[Done]) -> Iterator[Done]:
    """The same items. The next one is made while the caller works on the last."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(list, islice(items, 1))
        while made := coming.result():
            coming = pool.submit(list, islice(items, 1))
            yield from made


@contextmanager
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call `action` every so many seconds, on another thread, until the block ends."""
    is_done = threading.Event()

    def repeat() -> None:
        while not is_done.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
