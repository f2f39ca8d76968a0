"""What the theory promises of a scattering transform."""

import pytest
import torch
from backends import photograph_like, relative_error
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import grid_sample

from ondelet import LogScattering, NormalizeByParent, RotationPool, Scattering2D


@given(st.integers(1, 3), st.integers(0, 2**31), st.sampled_from([1e-2, 1.0]))
def test_is_non_expansive(J, seed, distance):
    torch.manual_seed(seed)
    x = torch.randn(32, 32)
    other = x + distance * torch.randn(32, 32)
    layer = Scattering2D(J, border="periodic")
    assert 2**J * (layer(x) - layer(other)).norm() <= (x - other).norm()  # a coefficient stands for 4^J pixels


def test_is_homogeneous_and_moduli_ignore_brightness():
    x, layer = torch.rand(32, 32), Scattering2D(2)
    assert relative_error(layer(3 * x), 3 * layer(x)) < 1e-6
    assert relative_error(layer(1 - x)[1:], layer(x)[1:]) < 1e-5


def test_shifts_matter_less_as_the_window_grows():
    x = torch.randn(4, 64, 64)
    layers = [Scattering2D(J, border="periodic") for J in (2, 3, 4, 5)]
    changes = [relative_error(layer(x.roll((1, 1), (1, 2))), layer(x)) for layer in layers]
    assert changes == sorted(changes, reverse=True)
    assert changes[-1] < 0.03 < 1 < relative_error(x.roll((1, 1), (1, 2)), x)


def test_a_shift_by_the_stride_shifts_the_output():
    x = torch.randn(32, 32)
    for oversampling, stride in [(0, 8), (1, 4), (3, 1)]:
        layer = Scattering2D(3, border="periodic", oversampling=oversampling)
        assert relative_error(layer(x.roll(stride, -1)), layer(x).roll(1, -1)) < 1e-5


def test_small_deformations_move_it_less_than_they_move_the_fourier_modulus():
    x, layer = torch.randn(4, 1, 64, 64), Scattering2D(4)
    axis = torch.linspace(-1, 1, 64)
    grid = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1).expand(4, -1, -1, -1)

    def warped(strength):
        return grid_sample(x, grid + strength * torch.sin(torch.pi * grid.flip(-1)), "bicubic", "reflection", True)

    changes = [relative_error(layer(warped(strength)), layer(x)) for strength in (0.005, 0.01, 0.04)]
    assert changes == sorted(changes)
    assert changes[-1] < 0.25 * relative_error(torch.fft.fft2(warped(0.04)).abs(), torch.fft.fft2(x).abs())


def turned_channels(layer):
    index = {(p.j, p.theta): k for k, p in enumerate(layer.paths)}
    return [index[p.j, tuple((l + layer.L // 2) % layer.L for l in p.theta)] for p in layer.paths]


def test_a_quarter_turn_permutes_the_angles():
    x = photograph_like(64, 64)
    undecimated = Scattering2D(2, border="periodic", oversampling=2)
    want = undecimated(x)[turned_channels(undecimated)].rot90(1, (1, 2))
    assert relative_error(undecimated(x.rot90())[1:], want[1:]) < 1e-5
    # The decimated grid is off centre, so only its averages agree, and roughly.
    decimated = Scattering2D(2, global_average=True)
    assert relative_error(decimated(x.rot90())[1:], decimated(x)[turned_channels(decimated)][1:]) < 0.02


@pytest.mark.parametrize("global_average", [False, True])
def test_output_layers_follow_their_definitions(global_average):
    layer = Scattering2D(3, L=4, global_average=global_average)
    y = layer(torch.rand(2, 32, 32))
    channel = {(p.j, p.theta): y[:, k] for k, p in enumerate(layer.paths)}
    logs, ratios = LogScattering(layer, eps=1e-3)(y), NormalizeByParent(layer, eps=0)(y)
    for k, (order, j, theta) in enumerate(layer.paths):
        torch.testing.assert_close(logs[:, k], (y[:, k] + 1e-3).log() if order else y[:, k])
        torch.testing.assert_close(ratios[:, k], y[:, k] / channel[j[:1], theta[:1]] if order == 2 else y[:, k])
    pool = RotationPool(layer)
    pooled = pool(y)
    assert len(pool.paths) == pooled.shape[1] == 1 + 3 + 3 * 4
    want = sum(channel[(0, 2), (l, (l + 3) % 4)] for l in range(4)) / 4
    torch.testing.assert_close(pooled[:, pool.paths.index((2, (0, 2), (3,)))], want)
    assert NormalizeByParent(pool)(pooled).shape == pooled.shape


def test_rotation_pooling_is_invariant_to_quarter_turns():
    layer = Scattering2D(2, border="periodic", oversampling=2, global_average=True)
    x, pool = photograph_like(32, 32), RotationPool(layer)
    torch.testing.assert_close(pool(layer(x.rot90())), pool(layer(x)), rtol=1e-5, atol=0)
