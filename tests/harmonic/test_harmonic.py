"""Solid harmonic scattering, against its definition in float64 and against its mathematics."""

import copy
import io
import pickle

import numpy as np
import pytest
import torch
from backends import relative_error
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from ondelet import InputError
from ondelet.scattering.harmonic import cascade
from ondelet.torch import HarmonicScattering3D


def oracle_wavelets(shape, sigma, l):
    """(2l + 1, *shape), from spherical coordinates and SciPy's Legendre functions."""
    axes = [2 * np.pi * np.fft.fftfreq(n) for n in shape]
    z, y, x = np.meshgrid(*axes, indexing="ij")
    radius = sigma * np.sqrt(x**2 + y**2 + z**2)
    if l == 0:
        return np.exp(-(radius**2) / 2)[None]
    polar, azimuth = np.arctan2(z, np.hypot(x, y)) + np.pi / 2, np.arctan2(y, x)
    m = np.arange(-l, l + 1)[:, None, None, None]
    size = np.sqrt((2 * l + 1) / (4 * np.pi) * special.factorial(l - m) / special.factorial(l + m))
    harmonics = size * special.lpmv(m, l, np.cos(polar)) * np.exp(1j * m * azimuth)
    if l % 2:
        c = 1 / (2 ** ((l + 3) / 2) * np.sqrt(np.pi * (2 * l + 1)) * special.gamma((l + 3) / 2))
    else:
        c = 1 / (2 * np.pi * np.sqrt(l + 0.5) * special.factorial2(l + 1))
    return c * (2 * np.pi) ** 1.5 * (-1j) ** l * radius**l * np.exp(-(radius**2) / 2) * harmonics


def oracle(x, J, L=3, sigma_0=1, max_order=2, rotation_covariant=True, integral_powers=(0.5, 1, 2)):
    """One volume, with every wavelet on the whole grid."""

    def modulus(u, j, l):
        wavelets = oracle_wavelets(x.shape, sigma_0 * 2**j, l)[: None if rotation_covariant else 1]
        return np.linalg.norm(np.fft.ifftn(np.fft.fftn(u) * wavelets, axes=(1, 2, 3)), axis=0)

    first = [[modulus(x, j, l) for l in range(L + 1)] for j in range(J + 1)]
    pairs = [(j1, j2) for j1 in range(J + 1) for j2 in range(j1 + 1, J + 1) if max_order == 2]
    second = [[modulus(first[j1][l], j2, l) for l in range(L + 1)] for j1, j2 in pairs]
    return np.stack([(np.array(first + second) ** q).sum((2, 3, 4)) for q in integral_powers], -1)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((16, 16, 16), {"J": 2}),  # m and −m paired, by FFT and by matrices
        ((9, 11, 15), {"J": 1}),  # m and −m paired at any bandwidth
        ((17, 12, 19), {"J": 2, "L": 2}),  # odd and prime sides
        ((9, 15, 10), {"J": 1, "L": 6, "sigma_0": 0.7, "integral_powers": (1.5, 3)}),
        ((12, 20, 16), {"J": 2, "rotation_covariant": False}),
        ((2, 24, 8), {"J": 1, "L": 1, "max_order": 1}),
    ],
)
def test_every_coefficient_is_the_oracles(shape, options, rounded_products):
    x, layer = torch.rand(shape), HarmonicScattering3D(**options)
    want = oracle(x.double().numpy(), **options)
    np.testing.assert_allclose(layer(x.double()), want, rtol=1e-10)
    with torch.autocast("cpu"):
        np.testing.assert_allclose(layer(x), want, rtol=2e-5)


@given(st.tuples(*[st.integers(6, 14)] * 3), st.integers(0, 1), st.integers(0, 4), st.floats(0.5, 2), st.booleans())
def test_any_shape_and_width(shape, J, L, sigma_0, covariant):
    x = np.random.default_rng(0).normal(size=shape)
    got = HarmonicScattering3D(J, shape, L, sigma_0, 2, covariant)(torch.from_numpy(x))
    np.testing.assert_allclose(got, oracle(x, J, L, sigma_0, 2, covariant), rtol=1e-8)


def test_the_filters_are_the_oracles():
    layer = HarmonicScattering3D(1, (6, 7, 8), sigma_0=0.8)
    for l, spectra in enumerate(layer.filters):
        np.testing.assert_allclose(spectra, [oracle_wavelets(layer.shape, s, l) for s in (0.8, 1.6)], atol=1e-6)
    np.testing.assert_allclose(layer.gaussian_filters[2:], oracle_wavelets(layer.shape, 3.2, 0), atol=1e-6)


def test_a_gaussian_gives_the_closed_form():
    u = torch.arange(48, dtype=torch.float64) - 24
    line = torch.exp(-(u**2) / 8) / (8 * torch.pi) ** 0.5  # σ = 2
    layer = HarmonicScattering3D(0, sigma_0=3, integral_powers=[1])
    y = layer(line[:, None, None] * line[:, None] * line)
    np.testing.assert_allclose(y.flatten(), (3 / np.hypot(3, 2)) ** np.arange(4), rtol=1e-3)


@pytest.mark.parametrize(("shape", "sigma_0"), [((12, 14, 16), 2), ((11, 14, 13), 2), ((9, 11, 13), 1)])
@given(st.permutations(range(3)), st.integers(0, 2), st.tuples(*[st.integers(0, 11)] * 3))
def test_output_is_invariant_to_shifts_rotations_and_reflections(shape, sigma_0, order, mirrored, shift):
    x, layer = torch.rand(shape, dtype=torch.float64), HarmonicScattering3D(1, sigma_0=sigma_0)
    moved = x.roll(shift, (0, 1, 2)).flip(mirrored).permute(order)
    torch.testing.assert_close(layer(moved), layer(x), rtol=1e-6, atol=0)


@pytest.mark.parametrize("gain", [1e-25, -3, 1e25])
def test_it_is_homogeneous_over_float32s_range(gain):
    x, layer = torch.rand(8, 8, 8), HarmonicScattering3D(1, integral_powers=(0.5, 1))
    torch.testing.assert_close(layer(gain * x), layer(x) * abs(gain) ** torch.tensor([0.5, 1]), rtol=1e-5, atol=0)


@pytest.mark.parametrize(("shape", "sigma_0"), [((12, 14, 16), 1.5), ((5, 4, 7), 0.9)])
def test_derivatives(shape, sigma_0):
    layer = HarmonicScattering3D(1, L=2, sigma_0=sigma_0, integral_powers=(0.5, 1, 1.5, 2))
    x = torch.randn(2, *shape, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(layer, x, fast_mode=True, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(layer, x, fast_mode=True)


def test_flat_volumes_have_finite_gradients_after_inference():
    layer, x = HarmonicScattering3D(1), torch.stack([torch.zeros(8, 8, 8), torch.ones(8, 8, 8)])
    with torch.inference_mode():
        assert not layer(x)[0].any() and not layer(x)[1, :, 1:].any()
    layer(x.requires_grad_()).sum().backward()
    assert not x.grad[0].any() and x.grad[1].isfinite().all() and x.grad[1].any()
    torch.testing.assert_close(torch.func.grad(lambda x: layer(x).sum())(x.detach()), x.grad)


def test_wavelets_do_not_respond_to_a_constant_on_odd_sides():
    y = HarmonicScattering3D(1, integral_powers=[1])(torch.ones(9, 11, 15, dtype=torch.float64))
    assert y[:, 1:].max() < 1e-12 * y[:, 0].min()


@pytest.mark.parametrize("side", [24, 25])
def test_rounding_noise_in_empty_voxels_gets_no_gradient(side):
    def compute_loss(x):
        return HarmonicScattering3D(1, L=2, integral_powers=[0.5])(x).sum()

    def compute_gradient(x):
        return torch.autograd.grad(compute_loss(x.requires_grad_()), x)[0]

    x = torch.zeros(side, side, side, dtype=torch.float64)
    x[:5, :6, :4] = torch.rand(5, 6, 4)
    expected = compute_gradient(x.clone())
    assert expected.abs().max() < 20 * expected[:5, :6, :4].abs().max()
    assert relative_error(compute_gradient(x.float()), expected) < 0.1
    assert relative_error(compute_gradient(x.roll(7, 1)), expected.roll(7, 1)) < 1e-9  # a shift changes the rounding
    assert relative_error(torch.func.grad(compute_loss)(x), expected) < 1e-9
    assert relative_error((expected * x).sum(), 0.5 * compute_loss(x)) < 5e-3  # Euler's identity for degree 0.5


def test_batches_strides_and_types(monkeypatch):
    monkeypatch.setattr(cascade, "_CPU_VOXELS", 4 * 6**3)
    layer, x = HarmonicScattering3D(1, L=1), torch.rand(6, 6, 12, 3, 2).permute(4, 3, 0, 1, 2)[..., ::2]
    one_by_one = torch.stack([layer(volume.contiguous()) for volume in x.flatten(0, 1)])
    torch.testing.assert_close(layer(x), one_by_one.unflatten(0, (2, 3)))
    torch.testing.assert_close(layer(x.half()), layer(x.half().float()))
    assert layer(x[:0]).shape == (0, 3, 3, 2, 3) and layer(x.to("meta")).shape == (2, 3, 3, 2, 3)


@pytest.mark.filterwarnings("ignore")  # PyTorch's own, about tracing
def test_pytorchs_transforms():
    layer, x = HarmonicScattering3D(1, L=1), torch.rand(2, 6, 6, 5)
    want = layer(x)
    compiled = torch.compile(layer, fullgraph=True, backend="eager")
    for same in (torch.vmap(layer), compiled, torch.export.export(layer, (x,)).module()):
        torch.testing.assert_close(same(x), want)


def test_copies_and_checkpoints_hold_no_filters():
    layer, x = HarmonicScattering3D(1), torch.rand(16, 16, 16)
    want, file = layer(x), io.BytesIO()
    torch.save(layer, file)
    assert file.tell() < 5000 and not layer.state_dict()
    for same in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(same(x), want)
    torch.nn.Sequential(layer).load_state_dict({"0.tensor0": x, "0.tensor_gaussian_filter": x})


def test_numpy_arguments_and_later_changes():
    x = torch.rand(8, 8, 8)
    layer = HarmonicScattering3D(np.array(1), np.array(x.shape), np.int8(2), np.array(1.0), np.int64(2))
    want = layer(x)
    layer.max_order, layer.L, layer.integral_powers = 1, 1, np.array([2.0])
    torch.testing.assert_close(layer(x), want[:2, :2, 2:])
    assert layer.paths == ((1, (0,)), (1, (1,)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"J": 1.5}, "J=1.5"),
        ({"L": -1}, "L=-1"),
        ({"max_order": 3}, "from 1 to 2"),
        ({"shape": (8, 8)}, "three sides"),
        ({"sigma_0": 0}, "above 0"),
        ({"integral_powers": []}, "integral_powers"),
        ({"integral_powers": [1, np.nan]}, "integral_powers"),
        ({"method": "local"}, "'integral'"),
        ({"backend": "numba"}, "'torch'"),
        ({"frontend": "numpy"}, r"ondelet\.numpy"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        HarmonicScattering3D(**{"J": 1, **options})


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ones((4, 4, 4)), r"ondelet\.numpy"),
        (torch.ones(4, 4, 4).long(), "floating-point"),
        (torch.ones(4, 4), "at least three"),
        (torch.ones(4, 4, 5), r"\(4, 4, 4\)"),
    ],
)
def test_bad_inputs(x, message):
    with pytest.raises((InputError, TypeError), match=message):
        HarmonicScattering3D(1, (4, 4, 4))(x)
