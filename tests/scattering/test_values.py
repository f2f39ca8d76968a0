"""Every back end against the float64 oracle and against Kymatio, path by path."""

import kymatio
import numpy as np
import oracle
import pytest
import torch
from backends import every_backend, photograph_like, relative_error

from ondelet import Scattering2D

TOLERANCE = 1e-5
CASES = [
    ((32, 32), {"J": 2}),
    ((15, 18), {"J": 2, "L": 5}),
    ((45, 45), {"J": 3, "L": 4}),
    ((2, 3), {"J": 1, "L": 1}),
    ((64, 64), {"J": 6, "L": 2}),
    ((16, 16), {"J": 4, "L": 3, "max_order": 1}),
    ((71, 83), {"J": 1, "L": 3}),  # padded to 2·37 and 2·43
    ((140, 28), {"J": 2, "L": 2}),  # 4·37
    ((12, 400), {"J": 1, "L": 2}),
    ((24, 40), {"J": 3, "L": 2, "oversampling": 1}),
    ((12, 9), {"J": 2, "L": 2, "oversampling": 2}),
    ((8, 24), {"J": 3, "L": 4, "border": "periodic"}),
]
cases = pytest.mark.parametrize(("shape", "options"), CASES, ids=str)


@every_backend
@cases
def test_matches_the_oracle(backend, device, shape, options):
    x = torch.cat([torch.rand(2, *shape), photograph_like(1, *shape)])
    y = Scattering2D(backend=backend, **options)(x.to(device))
    assert y.dtype == torch.float32
    assert oracle.worst_path_error(y.cpu(), oracle.scattering(x, **options)) < TOLERANCE


@every_backend
@cases
def test_gradient_matches_float64_autograd(backend, device, shape, options):
    x = torch.randn(2, *shape)
    exact, single = x.double().requires_grad_(), x.to(device).requires_grad_()
    y = Scattering2D(backend="torch", **options)(exact)
    weights = torch.randn(y.shape)
    y.backward(weights.double())
    Scattering2D(backend=backend, **options)(single).backward(weights.to(device))
    assert relative_error(single.grad, exact.grad) < 2e-5  # phases of small moduli amplify rounding


@pytest.mark.parametrize("backend", ["torch", "numba"])
@cases
def test_float64_is_exact(backend, shape, options):
    x = torch.rand(2, *shape, dtype=torch.float64)
    assert oracle.worst_path_error(Scattering2D(backend=backend, **options)(x), oracle.scattering(x, **options)) < 1e-10


def test_float64_gradient_matches_differences_of_the_oracle():
    x, direction = torch.rand(2, 12, 10, dtype=torch.float64)
    x.requires_grad_()
    y = Scattering2D(2, L=3)(x)
    weights = torch.randn_like(y)
    y.backward(weights)
    ahead, behind = (oracle.scattering(x.detach() + step * direction, 2, 3) for step in (1e-7, -1e-7))
    assert (x.grad * direction).sum().item() == pytest.approx(
        ((ahead - behind) * weights.numpy()).sum() / 2e-7, rel=1e-5
    )


@every_backend
@pytest.mark.parametrize(
    ("shape", "options"),
    [((32, 32), {"J": 2}), ((33, 50), {"J": 3, "L": 3}), ((8, 8), {"J": 3, "L": 16, "max_order": 1})],
    ids=str,
)
def test_matches_kymatio(backend, device, shape, options):
    x = photograph_like(2, 2, *shape)
    want = kymatio.Scattering2D(shape=shape, frontend="torch", **options)(x)
    got = Scattering2D(shape=shape, backend=backend, **options)(x.to(device))
    assert got.shape == want.shape
    assert oracle.worst_path_error(got.cpu(), want) < TOLERANCE


@every_backend
def test_pre_padded_input_matches_kymatio(backend, device):
    x, options = torch.rand(2, 24, 28), {"J": 2, "shape": (17, 20), "L": 2, "pre_pad": True}
    want = kymatio.Scattering2D(frontend="torch", **options)(x)
    assert oracle.worst_path_error(Scattering2D(backend=backend, **options)(x.to(device)).cpu(), want) < TOLERANCE


def test_list_output_and_paths_match_kymatio():
    x, options = torch.rand(2, 16, 16), {"J": 3, "shape": (16, 16), "L": 2, "out_type": "list"}
    layer = Scattering2D(**options)
    for ours, path, theirs in zip(
        layer(x), layer.paths, kymatio.Scattering2D(frontend="torch", **options)(x), strict=True
    ):
        assert relative_error(ours.pop("coef"), theirs.pop("coef")) < TOLERANCE
        assert ours == theirs
        assert path == (len(theirs["j"]), theirs["j"], theirs["theta"])


@every_backend
@pytest.mark.parametrize("options", [{}, {"border": "periodic"}, {"oversampling": 1}], ids=str)
def test_global_average_is_the_mean_of_the_maps(backend, device, options):
    x = torch.rand(2, 20, 28)
    leaf, exact = x.to(device, copy=True).requires_grad_(), x.double().requires_grad_()
    y = Scattering2D(2, L=2, backend=backend, global_average=True, **options)(leaf)
    np.testing.assert_allclose(y.detach().cpu(), oracle.scattering(x, 2, 2, **options).mean((-2, -1)), rtol=TOLERANCE)
    y.sum().backward()
    Scattering2D(2, L=2, backend="torch", **options)(exact).mean((-2, -1)).sum().backward()
    assert relative_error(leaf.grad, exact.grad) < TOLERANCE


@every_backend
def test_one_nan_image_leaves_the_others_untouched(backend, device):
    layer, x = Scattering2D(2, L=2, backend=backend), torch.rand(5, 20, 12, device=device)
    spoiled = x.clone()
    spoiled[2, 3, 4] = torch.nan
    (y, pull), (spoiled_y, spoiled_pull) = (torch.func.vjp(layer, images) for images in (x, spoiled))
    others = [0, 1, 3, 4]
    assert spoiled_y[2, 1:].isnan().all()
    torch.testing.assert_close(spoiled_y[others], y[others])
    torch.testing.assert_close(spoiled_pull(y)[0][others], pull(y)[0][others])


@every_backend
@pytest.mark.parametrize("level", [0.0, 0.7])
def test_flat_images_have_finite_derivatives(backend, device, level):
    x = torch.full((1, 12, 12), level, device=device, requires_grad=True)
    y = Scattering2D(2, L=2, backend=backend)(x)
    (first,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    (second,) = torch.autograd.grad(first.square().sum(), x)
    assert y[:, 1:].abs().max() < 1e-6
    assert first.isfinite().all() and second.isfinite().all()


@every_backend
def test_empty_batch(backend, device):
    x = torch.empty(0, 3, 16, 20, device=device, requires_grad=True)
    y = Scattering2D(2, backend=backend)(x)
    y.sum().backward()
    assert y.shape == (0, 3, 81, 4, 5) and x.grad.shape == x.shape


@every_backend
def test_huge_and_tiny_images_are_as_accurate_as_any(backend, device):
    layer, x = Scattering2D(2, L=2, backend=backend), torch.rand(12, 21)
    sizes = torch.tensor([1, 1e20, 1e-20, 1e37, 1e-33])[:, None, None]
    images = (x * sizes).to(device).requires_grad_()
    y = layer(images)
    y.backward(torch.full_like(y, 1e3))
    for coefficients, gradient, size in zip(y.detach().cpu(), images.grad, sizes, strict=True):
        assert oracle.worst_path_error(coefficients.double() / size, oracle.scattering(x, 2, 2)) < TOLERANCE
        assert relative_error(gradient, images.grad[0]) < TOLERANCE
