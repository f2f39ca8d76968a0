"""The back ends that this machine can test, each with the device that it takes."""

from importlib.util import find_spec

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

GPU = torch.cuda.is_available()
CASES = [("torch", "cpu"), ("numba", "cpu")]
CASES += [("triton", "cuda" if GPU else "cpu")] * bool(find_spec("triton")) + [("torch", "cuda")] * GPU

every_backend = pytest.mark.parametrize(("backend", "device"), CASES)
every_signal_backend = pytest.mark.parametrize(("backend", "device"), [c for c in CASES if c[0] != "triton"])
needs_gpu = pytest.mark.skipif(not GPU, reason="needs a CUDA device")


class RoundedProducts(TorchDispatchMode):
    """Convolutions and matrix products keep 10 bits of their float32 operands, as with TF32, on any processor."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket.__name__ in ("convolution", "convolution_backward", "mm", "bmm", "addmm"):
            args = tree_map_only(torch.Tensor, lambda x: (x.view(torch.int32) & -(2**13)).view(torch.float32), args)
        return operator(*args, **(kwargs or {}))


def photograph_like(*shape):
    """Noise with the 1/f spectrum and the large mean of natural images."""
    rows, columns = torch.fft.fftfreq(shape[-2])[:, None], torch.fft.fftfreq(shape[-1])
    field = torch.fft.ifft2(torch.fft.fft2(torch.randn(shape)) / (rows.hypot(columns) + 0.02)).real
    return (0.5 + 0.2 * field / field.std()).contiguous()


def relative_error(got, want):
    got, want = got.detach().cpu().double(), want.detach().cpu().double()
    return ((got - want).norm() / want.norm()).item()
