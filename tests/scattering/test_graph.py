"""What exports record, run eagerly, against the transform's definition."""

import oracle
import pytest
import torch

from ondelet.scattering.backends import graph
from ondelet.scattering.planning import make_plan
from ondelet.torch import Scattering1D, Scattering2D


@pytest.fixture(params=[2**22, 2**12], ids=["whole stages", "groups of wavelets"], autouse=True)
def grouping(request, monkeypatch):
    monkeypatch.setattr(graph._TorchOperators, "samples_at_once", request.param)


def as_exported(layer, x):
    return graph.scatter(make_plan(layer.transform, *x.shape[1:]), x)


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("size", "J", "L"),
    [((2, 2), 1, 2), ((28, 28), 2, 8), ((37, 70), 1, 3), ((45, 90), 3, 5), ((16, 170), 4, 4), ((700, 9), 2, 2)],
)
def test_images_of_any_size(size, J, L):
    x = noise(2, *size)
    assert oracle.worst_path_error(as_exported(Scattering2D(J, L=L), x), oracle.scattering(x, J, L)) < 1e-5


@pytest.mark.parametrize(
    ("layer", "size"),
    [
        (Scattering2D(3, L=4, oversampling=1), (24, 40)),
        (Scattering2D(2, L=4, oversampling=2), (13, 21)),
        (Scattering2D(3, L=4, border="periodic"), (8, 56)),
        (Scattering2D(2, L=16, max_order=1, global_average=True), (50, 31)),
        (Scattering2D(2, L=3, wavelets=Scattering2D(2, L=3).wavelets() * (0.5 + noise(2, 3, 4))), (30, 44)),
        (Scattering1D(2), (9,)),
        (Scattering1D(6, Q=(4, 2)), (250,)),
        (Scattering1D(3, Q=8, oversampling=1), (20_000,)),
        (Scattering1D(9, Q=2), (9000,)),
        (Scattering1D(4, Q=2, T=300), (300,)),
        (Scattering1D(4, Q=3, T=0, out_type="list"), (300,)),
    ],
    ids=repr,
)
def test_settings(layer, size):
    x = noise(2, *size)
    got, want = as_exported(layer, x), layer._scatter(x.double())
    assert got.shape == want.shape
    errors = (got - want).transpose(0, 1).flatten(1).norm(dim=1) / want.transpose(0, 1).flatten(1).norm(dim=1)
    assert errors.max() < 1e-5


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_extreme_values(scale):
    x, layer = noise(1, 12, 12), Scattering2D(2, L=2)
    assert oracle.worst_path_error(as_exported(layer, x * scale).double() / scale, oracle.scattering(x, 2, 2)) < 1e-5


def test_float64_keeps_its_accuracy():
    x = noise(2, 21, 40).double()
    assert oracle.worst_path_error(as_exported(Scattering2D(3, L=3), x), oracle.scattering(x, 3, 3)) < 1e-10
