"""Learnable wavelets beside ptwt and torchwavelets: python benchmarks/wavelets.py

torchwavelets cannot learn its filters, so its backward pass does less than the other two.
"""

from functools import partial

import ptwt
import torch
import torchwavelets
from ptwt.constants import WaveletTensorTuple
from timing import forward, hardware, print_header, print_row, seconds

from ondelet import WaveletNeuron
from ondelet.wavelets.filters import high_pass, six_tap_filter
from ondelet.wavelets.paths import WaveletPaths


def ptwt_level(x, low):
    """ptwt has no periodization. Its periodic bands are the same, with one more sample at each end."""
    high = high_pass(low)
    filters = WaveletTensorTuple(low.flip(0), high.flip(0), low, high)
    approximation, details = ptwt.wavedec2(x, filters, mode="periodic", level=1)
    return [approximation, *details]


def ptwt_paths(x, angles):
    outputs = []
    for path in six_tap_filter(*angles.unbind(-1)):
        y = x
        for low in path:
            y = torch.stack(ptwt_level(y, low), 2).flatten(1, 2)[..., 1:-1, 1:-1].sigmoid()
        outputs.append(y.flatten(1))
    return torch.cat(outputs, 1)


def torchwavelets_level(x):
    approximation, (details,) = torchwavelets.dwt2d(x, wave="db3", mode="periodization", level=1)
    return [approximation, details]


def both_ways(function, x):
    x.grad, y = None, function(x)
    outputs = y if isinstance(y, list) else [y]
    torch.autograd.backward(outputs, [output.detach() for output in outputs])


def compare(name, step, x, ours, *peers):
    mine, *theirs = (seconds(partial(step, function, x)) for function in (ours, *peers))
    times = [f"{time * 1e3:.1f}" for time in theirs] + [""] * (2 - len(theirs))
    print_row(name, "×".join(map(str, x.shape)), *times, f"{mine * 1e3:.1f}", f"{min(theirs) / mine:.1f}×")


def main():
    print(hardware())
    print_header("Work", "Input", "ptwt, ms", "torchwavelets, ms", "ondelet, ms", "Ratio")
    paths, neuron = WaveletPaths(8), WaveletNeuron(wavelet="db3")

    def learned_ptwt(x):
        return ptwt_level(x, neuron.low_pass(torch.float32))

    x = torch.randn(2, 3, 32, 40)
    bands, (approximation, details) = neuron(x).unflatten(1, (3, 4)), torchwavelets_level(x)
    same = partial(torch.testing.assert_close, atol=1e-5, rtol=0)
    same(bands, torch.stack(learned_ptwt(x), 2)[..., 1:-1, 1:-1])
    same(bands, torch.cat([approximation[:, :, None], details], 2))
    same(paths(x).sort().values, ptwt_paths(x, paths.angles).sort().values)

    for shape in [(128, 1, 28, 28), (128, 3, 32, 32)]:
        compare("8 paths, with backward", both_ways, torch.randn(shape), paths, lambda x: ptwt_paths(x, paths.angles))
    for shape in [(16, 3, 256, 256), (16, 3, 512, 512), (16, 3, 1024, 1024), (64, 48, 13, 21)]:
        for name, step in (("One level", forward), ("One level, with backward", both_ways)):
            compare(name, step, torch.randn(shape, requires_grad=True), neuron, learned_ptwt, torchwavelets_level)


if __name__ == "__main__":
    main()
