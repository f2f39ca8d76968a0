"""Every layer on a CUDA device, against the same layer on the CPU in float64."""

import copy

import pytest
import torch
from backends import needs_gpu, relative_error
from torch import nn
from torch.utils._pytree import tree_leaves

import ondelet
from ondelet.wavelets.paths import WaveletPaths

pytestmark = needs_gpu


def create_stack():
    scattering = ondelet.Scattering2D(2)
    ratios = ondelet.NormalizeByParent(scattering)
    pooled = ondelet.RotationPool(ratios)
    return nn.Sequential(scattering, ratios, pooled, ondelet.LogScattering(pooled))


LAYERS = {
    "1-D": (lambda: ondelet.Scattering1D(6, Q=8), (3, 5000)),
    "1-D, unaveraged": (lambda: ondelet.Scattering1D(4, T=0, out_type="dict"), (2, 700)),
    "2-D": (lambda: ondelet.Scattering2D(3), (2, 3, 64, 80)),
    "2-D with its normalizations": (create_stack, (2, 32, 32)),
    "learnable 2-D": (lambda: ondelet.LearnableScattering2D(2), (2, 24, 32)),
    "3-D": (lambda: ondelet.HarmonicScattering3D(2, L=2), (2, 16, 20, 24)),
    "3-D, odd sides": (lambda: ondelet.HarmonicScattering3D(1, L=2), (2, 15, 17, 19)),
    "neuron": (lambda: ondelet.WaveletNeuron(), (2, 3, 33, 40)),
    "packet": (lambda: ondelet.WaveletPacket(2), (2, 3, 32, 40)),
    "pyramid": (lambda: ondelet.WaveletPyramid(2), (2, 3, 32, 40)),
    "paths": (lambda: WaveletPaths(3, levels=2), (2, 3, 28, 28)),
}


def compute_outputs_and_gradients(layer, x):
    """Return the outputs, the input's gradient and, if there are parameters, their gradients; each flattened."""
    x = x.detach().requires_grad_()
    y = torch.cat([output.flatten() for output in tree_leaves(layer(x))])
    weights = torch.arange(len(y), dtype=torch.float64, device=y.device).sin().add(1).to(y.dtype)
    input_gradient, *gradients = torch.autograd.grad(y, [x, *layer.parameters()], weights)
    parameter_gradients = [torch.cat([gradient.flatten() for gradient in gradients])] if gradients else []
    return y.detach(), input_gradient, *parameter_gradients


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-10)])
@pytest.mark.parametrize("name", LAYERS)
def test_values_and_gradients_match_the_cpu(name, dtype, tolerance, rounded_products):
    create_layer, shape = LAYERS[name]
    layer, x = create_layer(), torch.rand(shape)
    expected = compute_outputs_and_gradients(copy.deepcopy(layer).double(), x.double())
    actual = compute_outputs_and_gradients(layer.to("cuda", dtype), x.to("cuda", dtype))
    assert all(tensor.is_cuda for tensor in actual)
    assert max(map(relative_error, actual, expected)) < tolerance


@pytest.mark.parametrize("name", LAYERS)
def test_layer_replays_from_a_cuda_graph(name):
    create_layer, shape = LAYERS[name]
    layer, x = create_layer().cuda(), torch.rand(shape, device="cuda")
    expected = compute_outputs_and_gradients(layer, 2 * x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        actual = compute_outputs_and_gradients(layer, x)
    x *= 2
    graph.replay()
    assert max(map(relative_error, actual, expected)) < 1e-5
