"""The processes that train together under torchrun, and the device of this one."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import Tensor

from ondelet.errors import InputError


@dataclass(frozen=True)
class Workers:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def broadcast[T](self, value: T) -> T:
        """The main process's value, in every process."""
        return self.gather(value)[0]

    def gather[T](self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def map_rows[T](
        self, score: Callable[[Sequence[T]], NDArray[np.float32]], inputs: Sequence[T]
    ) -> NDArray[np.float32]:
        """`score(inputs)`, each process doing its share. Nothing is padded, so nothing counts twice."""
        shares = self.gather(score(inputs[self.rank :: self.size]))
        rows = np.empty((len(inputs), *shares[0].shape[1:]), np.float32)
        for rank, share in enumerate(shares):
            rows[rank :: self.size] = share
        return rows

    def mean(self, value: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(value := value / self.size)
        return value

    def broadcast_buffers(self, module: torch.nn.Module) -> None:
        for buffer in module.buffers() if self.size > 1 else ():
            dist.broadcast(buffer, 0)


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    avx512 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return avx512 and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def start_workers(device: str) -> Iterator[Workers]:
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"The device {device!r} is unknown; use auto, cpu or cuda.")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch sees no CUDA device; use --device cpu.")
    chosen = torch.device("cpu")
    if device != "cpu" and torch.cuda.is_available():
        index = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))
        chosen = torch.device("cuda", index)
        torch.cuda.set_device(chosen)
    is_distributed = dist.is_available() and dist.is_initialized()
    starts_group = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not is_distributed
    if starts_group:
        # Its functions take the default group as a default argument. Imported later, as PyTorch does by itself, it
        # would keep that group's threads alive until the interpreter ends, and they would abort the process.
        import_module("torch.distributed.nn.functional")
        dist.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
    try:
        if is_distributed or starts_group:
            yield Workers(chosen, dist.get_rank(), dist.get_world_size())
        else:
            yield Workers(chosen)
    finally:
        if starts_group:
            gc.collect()  # a model in a reference cycle holds the group too
            dist.destroy_process_group()
