"""Wavelet neurons against PyWavelets."""

import math

import numpy as np
import pytest
import pywt
import torch
from hypothesis import given
from hypothesis import strategies as st

from ondelet import InputError, WaveletNeuron, WaveletPacket, WaveletPyramid
from ondelet.wavelets.borders import MODES
from ondelet.wavelets.paths import WaveletPaths

modes = pytest.mark.parametrize("mode", MODES)


def assert_orthonormal(low):
    low = low.detach().numpy()
    np.testing.assert_allclose(np.correlate(low, low, "full")[len(low) - 1 :: 2], np.eye(len(low) // 2)[0], atol=1e-12)
    assert low.sum() == pytest.approx(math.sqrt(2))


@given(st.integers(1, 8), st.integers(0, 2**31))
def test_any_angles_give_an_orthonormal_filter(half, seed):
    torch.manual_seed(seed)
    assert_orthonormal(WaveletNeuron(taps=2 * half).low_pass())


def test_stays_orthonormal_under_a_hostile_loss():
    neuron, x = WaveletNeuron().double(), torch.randn(2, 1, 8, 8, dtype=torch.float64)
    optimizer = torch.optim.Adam(neuron.parameters(), 1.0)
    for _ in range(30):
        optimizer.zero_grad()
        (-neuron(x)[:, 1].abs().sum() * 1e3).backward()
        optimizer.step()
    assert_orthonormal(neuron.low_pass())


def test_known_angles_and_named_starts():
    np.testing.assert_allclose(
        WaveletNeuron(1.359803732442, -0.782106384744).low_pass().detach(), pywt.Wavelet("db3").rec_lo, atol=1e-6
    )
    for name in ("haar", "db2", "db3", "coif1", "sym4", "db8", "coif3"):
        np.testing.assert_allclose(
            WaveletNeuron(wavelet=name).to_pywt().filter_bank, pywt.Wavelet(name).filter_bank, atol=1e-6
        )
    np.testing.assert_allclose(
        WaveletNeuron(wavelet="db2", taps=6).low_pass().detach()[1:5], pywt.Wavelet("db2").rec_lo, atol=1e-6
    )


@modes
@pytest.mark.parametrize("taps", [2, 4, 6, 10])
@pytest.mark.parametrize("size", [(3, 3), (4, 4), (15, 17), (2, 70), (67, 40)])
def test_matches_pywavelets_and_inverts_exactly(mode, taps, size):
    neuron, x = WaveletNeuron(mode=mode, taps=taps), torch.randn(2, 3, *size, dtype=torch.float64)
    approximation, details = pywt.dwt2(x.numpy(), neuron.to_pywt(), mode)
    y = neuron(x)
    np.testing.assert_allclose(y.detach().unflatten(1, (3, 4)), np.stack([approximation, *details], 2), atol=1e-12)
    torch.testing.assert_close(neuron.inverse(y, size), x, atol=1e-12, rtol=0)


@modes
@pytest.mark.parametrize("taps", [4, 6])
def test_gradients_pass_gradcheck(mode, taps):
    neuron = WaveletNeuron(mode=mode, taps=taps, activation="sigmoid").double()
    names, angles = zip(*neuron.named_parameters(), strict=True)

    def run(x, *angles):
        return torch.func.functional_call(neuron, dict(zip(names, angles, strict=True)), x)

    assert torch.autograd.gradcheck(run, (torch.randn(1, 2, 5, 4, dtype=torch.float64, requires_grad=True), *angles))


@modes
@pytest.mark.filterwarnings("ignore:Level value")
def test_pyramid_and_packet(mode):
    x, options = torch.randn(1, 2, 21, 30, dtype=torch.float64), {"wavelet": "db3", "mode": mode}
    pyramid, packet = WaveletPyramid(3, **options), WaveletPacket(3, activation="sigmoid", **options)
    approximation, *details = pywt.wavedec2(x.numpy(), "db3", mode, level=3)
    for ours, theirs in zip(pyramid(x), [approximation, *(np.stack(d, 2) for d in details)], strict=True):
        np.testing.assert_allclose(ours.detach(), theirs, atol=1e-4)
    for layer in (pyramid, packet):
        torch.testing.assert_close(layer.inverse(layer(x), x.shape[2:]), x, atol=1e-9, rtol=0)


@pytest.mark.parametrize("shape", [(3, 1, 28, 28), (2, 3, 17, 32)])
def test_paths_together_equal_their_packets(shape):
    paths, x = WaveletPaths(3), torch.randn(shape)
    together = paths(x).unflatten(1, (3, -1))
    assert together[0].numel() == paths.features(*shape[1:])
    for path in range(3):
        torch.testing.assert_close(together[:, path].sort().values, paths.packet(path)(x).flatten(1).sort().values)


def test_autocast_compile_export_and_empty_batches():
    neuron, x = WaveletNeuron(activation="sigmoid"), torch.rand(2, 3, 9, 12)
    with torch.autocast("cpu", torch.bfloat16):
        low = neuron(x)
    low.sum().backward()
    assert neuron.alpha.grad.isfinite()
    torch.testing.assert_close(low.float(), neuron(x), atol=0.01, rtol=0)
    torch.testing.assert_close(torch.compile(neuron, fullgraph=True, backend="aot_eager")(x), neuron(x))
    exported = torch.export.export(neuron, (x,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)).module()
    torch.testing.assert_close(exported(x.repeat(2, 1, 1, 1))[2:], neuron(x))
    assert neuron(x[:0]).shape == (0, 12, 5, 6)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: WaveletNeuron(taps=5), "taps=5"),
        (lambda: WaveletNeuron(mode="wrap"), "wrap"),
        (lambda: WaveletNeuron(wavelet="bior2.2"), "not an orthogonal"),
        (lambda: WaveletNeuron(1.0, 2.0, taps=8), "6-tap"),
        (lambda: WaveletNeuron()(torch.rand(8, 8)), "height, width"),
        (lambda: WaveletNeuron().inverse(torch.rand(1, 4, 4, 4), (5, 8)), "5×8"),
    ],
)
def test_mistakes_are_named(make, words):
    with pytest.raises(InputError, match=words):
        make()
