"""Work that releases the interpreter's lock, such as decoding images, on PyTorch's number of threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import torch


def map_in_threads[Input, Output](
    function: Callable[[Input], Output], inputs: Iterable[Input], ahead: int = 2, threads: int | None = None
) -> Iterator[Output]:
    """`map`, in order, working at most `ahead` results a thread in front of the caller, who draws the `inputs`."""
    if isinstance(inputs, list) and len(inputs) == 1:  # not worth starting a thread for
        yield function(inputs[0])
        return
    threads = threads or torch.get_num_threads()
    pending: deque[Future[Output]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        try:
            for value in inputs:
                pending.append(_submit(pool, function, value))
                if len(pending) > ahead * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def _submit[Input, Output](
    pool: ThreadPoolExecutor, function: Callable[[Input], Output], value: Input
) -> Future[Output]:
    try:
        return pool.submit(function, value)
    except RuntimeError:  # pools take no work once the main thread has ended, but other threads may go on
        pool.shutdown()  # what it did take comes first
        done: Future[Output] = Future()
        done.set_result(function(value))
        return done
