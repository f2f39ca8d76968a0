"""Run the classifier's entry points under PyTorch's standard settings, whatever the caller has set."""

import functools
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, cast

import torch


def with_torch_defaults[Function: Callable[..., Any]](function: Function) -> Function:
    """Call `function` with float32 and the CPU as defaults, and without autocast or inference mode.

    If it returns a generator, each step runs with these settings, and the caller's apply between the steps.
    """

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with _use_torch_defaults():
            result = function(*args, **kwargs)
        return _iterate_with_torch_defaults(result) if isinstance(result, Generator) else result

    return cast(Function, call)


def _iterate_with_torch_defaults[Item](generator: Generator[Item, None, None]) -> Iterator[Item]:
    with closing(generator):
        while True:
            try:
                with _use_torch_defaults():
                    item = next(generator)
            except StopIteration:
                return
            yield item


@contextmanager
def _use_torch_defaults() -> Iterator[None]:
    # Each override is conditional: a device context slows every operator, and inference_mode(False) undoes no_grad.
    with _FLOAT32_DEFAULT, ExitStack() as stack:
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        for device_type in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        yield


class _Float32Default:
    """The default dtype is process-wide, so the last of several concurrent calls restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._call_count = 0
        self._caller_dtype: torch.dtype | None = None

    def __enter__(self) -> None:
        with self._lock:
            self._call_count += 1
            if torch.get_default_dtype() != torch.float32:
                self._caller_dtype = torch.get_default_dtype()
                torch.set_default_dtype(torch.float32)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._call_count -= 1
            if self._call_count == 0 and self._caller_dtype is not None:
                torch.set_default_dtype(self._caller_dtype)
                self._caller_dtype = None


_FLOAT32_DEFAULT = _Float32Default()
