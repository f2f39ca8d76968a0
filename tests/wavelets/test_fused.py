"""The native wavelet kernels against PyWavelets, and their gradients against float64 convolutions."""

import numpy as np
import pytest
import pywt
import torch
from backends import relative_error
from guarded import Guarded
from hypothesis import given, settings
from hypothesis import strategies as st

from ondelet import WaveletNeuron
from ondelet.wavelets import fused
from ondelet.wavelets.borders import MODES
from ondelet.wavelets.paths import WaveletPaths
from ondelet.wavelets.transform import analyze_stacks


@settings(max_examples=150)
@given(st.integers(0, 2**31), st.sampled_from(MODES), st.sampled_from([2, 4, 6, 12]), st.sampled_from([1, 1, 16, 37]))
def test_random_shapes_are_right_and_stay_inside_their_buffers(seed, mode, taps, planes):
    rng, memory = np.random.default_rng(seed), Guarded()
    torch.manual_seed(seed)
    items, height, width = (int(rng.integers(least, most)) for least, most in ((1, 4), (2, 20), (2, 80)))
    x = memory.floats(items, height, width, planes).normal_().requires_grad_(rng.random() < 0.8)
    low = memory.floats(*[items] * (seed % 2), taps).normal_().requires_grad_()
    inputs = [low, x][: 1 + x.requires_grad]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fused, "aligned_zeros", lambda size: memory.floats(size // 4).zero_().numpy().view(np.uint8))
        patch.setattr(fused, "empty_floats", memory.floats)
        y = analyze_stacks(x, low, mode)
        weights = memory.floats(*y.shape).normal_()
        gradients = torch.autograd.grad(y, inputs, weights)
    assert len(memory.rooms) > 5 and memory.intact()

    filters = pywt.orthogonal_filter_bank(last := low.detach().expand(items, -1)[-1].numpy())
    wavelet = pywt.Wavelet("any", [np.multiply(each, last.sum(dtype=float) / 2**0.5) for each in filters])
    approximation, details = pywt.dwt2(x[-1].detach().double().numpy(), wavelet, mode, axes=(0, 1))
    assert relative_error(y[-1], torch.from_numpy(np.stack([approximation, *details], 2))) < 1e-5
    wanted = torch.autograd.grad(analyze_stacks(x.double(), low.double(), mode), inputs, weights.double())
    assert all(relative_error(*pair) < 1e-4 for pair in zip(gradients, wanted, strict=True))


@pytest.mark.parametrize("layer", [WaveletNeuron(1.0, 2.0, "sigmoid"), WaveletPaths(2)], ids=["neuron", "paths"])
@pytest.mark.parametrize("shape", [(1, 1, 9, 2), (1, 1, 1, 1), (5, 3, 30, 21)])
def test_every_kind_of_derivative_agrees_with_float64(layer, shape):
    def derivatives(x):
        def loss(x):
            return layer(x).square().sum()

        leaf = x.clone(memory_format=torch.channels_last).requires_grad_()
        (slope,) = torch.autograd.grad(loss(leaf), leaf, create_graph=True)
        return [
            *torch.autograd.grad(layer(leaf).sum(), leaf),
            *torch.autograd.grad(slope.square().sum(), leaf),
            torch.func.grad(loss)(x),
            *torch.autograd.grad(y := layer(leaf), leaf, y.detach()[None], is_grads_batched=True),
            torch.func.jvp(layer, (x,), (x,))[1],
            torch.vmap(layer)(x[None]),
        ]

    x = torch.randn(shape)
    layer.float()
    single = derivatives(x)
    layer.double()
    assert all(relative_error(*pair) < 1e-4 for pair in zip(single, derivatives(x.double()), strict=True))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("taps", "size"), [(2, (5, 8)), (6, (3, 3)), (6, (15, 70)), (10, (4, 37))])
def test_the_inverse_and_its_gradients(mode, taps, size):
    neuron, x = WaveletNeuron(mode=mode, taps=taps), torch.randn(2, 3, *size)
    y = neuron(x).detach()
    torch.testing.assert_close(neuron.inverse(y, size), x)

    def gradients(y, create_graph=False):
        inputs = [y.requires_grad_(), *(p for p in neuron.parameters() if p.numel())]
        loss = (neuron.inverse(y, size) * x).square().sum()
        return torch.cat([g.flatten() for g in torch.autograd.grad(loss, inputs, create_graph=create_graph)])

    y = torch.randn_like(y)
    wanted = gradients(y.double())
    assert max(relative_error(gradients(y, graph), wanted) for graph in (False, True)) < 1e-4
