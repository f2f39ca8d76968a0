"""What CUDA and MPS would do to a neuron, simulated on the CPU."""

import numpy as np
import pytest
import torch
from backends import RoundedProducts
from torch._subclasses import FakeTensorMode
from torch.utils._pytree import tree_leaves

from ondelet import WaveletNeuron
from ondelet.wavelets import portable, transform
from ondelet.wavelets.borders import MODES
from ondelet.wavelets.paths import WaveletPaths


@pytest.fixture
def as_on_cuda(monkeypatch):
    monkeypatch.setattr(transform, "_fusable", lambda x: False)
    monkeypatch.setattr(portable, "_convolutions_round", lambda x: x.dtype == torch.float32)


def values_and_gradients(function, layer, x):
    x = x.detach().requires_grad_()
    y = function(x)
    weights = torch.arange(y.numel()).reshape(y.shape).double().sin().to(y.dtype)
    to_x, *to_angles = torch.autograd.grad(y, [x, *layer.parameters()], weights)
    return y, to_x, torch.cat([each.flatten() for each in to_angles])


def assert_float32_accuracy(function, layer, x):
    with RoundedProducts():
        got = values_and_gradients(function, layer, x)
    want = values_and_gradients(function, layer.double(), x.double())
    layer.float()
    for ours, exact in zip(got, want, strict=True):
        assert (ours - exact).norm() < 2e-5 * exact.norm()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("taps", [4, 6])
def test_a_neuron_and_its_inverse_keep_float32s_accuracy(mode, taps, as_on_cuda):
    neuron, x = WaveletNeuron(mode=mode, taps=taps), torch.randn(2, 3, 9, 12)
    assert_float32_accuracy(neuron, neuron, x)
    assert_float32_accuracy(lambda y: neuron.inverse(y, (9, 12)), neuron, neuron(x))
    assert neuron.inverse(neuron(x[:0])).shape[:2] == (0, 3)


def test_paths_keep_float32s_accuracy(as_on_cuda):
    paths = WaveletPaths(3, levels=2, sigmoid=False)
    assert_float32_accuracy(paths, paths, torch.randn(2, 3, 9, 12))


def test_float32_on_cuda_is_what_avoids_convolutions():
    with FakeTensorMode():
        assert portable._convolutions_round(torch.empty(1, device="cuda"))
        assert not portable._convolutions_round(torch.empty(1, device="cuda", dtype=torch.float16))


class OnMPS(torch.Tensor):
    """Refuses to become float64, until `cpu` makes it a plain tensor."""

    is_mps = True

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        with torch._C.DisableTorchFunctionSubclass():
            if any(isinstance(x, torch.Tensor) and x.dtype == torch.float64 for x in tree_leaves(result)):
                raise TypeError("the MPS framework doesn't support float64")
            return result.as_subclass(torch.Tensor) if function is torch.Tensor.cpu else result


@pytest.mark.parametrize("taps", [4, 6])
def test_to_pywt_makes_no_float64_on_mps(taps):
    neuron = WaveletNeuron(taps=taps)
    want = neuron.to_pywt().filter_bank
    for name, angles in list(neuron.named_parameters()):
        setattr(neuron, name, torch.nn.Parameter(angles.detach().as_subclass(OnMPS)))
    np.testing.assert_array_equal(neuron.to_pywt().filter_bank, want)
    assert isinstance(neuron.low_pass(torch.float32), OnMPS)
