"""The 1-D transform on every back end, against the float64 oracle and against Kymatio, path by path."""

import kymatio
import numpy as np
import oracle
import pytest
import torch
from backends import every_signal_backend, relative_error

import ondelet.numpy
import ondelet.sklearn
from ondelet import LogScattering, NormalizeByParent
from ondelet.scattering.planning import make_plan
from ondelet.scattering.signals.framing import frame
from ondelet.torch import Scattering1D

pytestmark = pytest.mark.filterwarnings("ignore:Signal support is too small", "ignore:The average option")

TOLERANCE = 1e-5
CASES = [
    (1024, {"J": 6, "Q": 8}),
    (777, {"J": 5, "Q": (3, 2), "T": 10, "oversampling": 1}),
    (300, {"J": 3, "Q": 2, "T": 300}),
    (200, {"J": 8, "max_order": 1}),  # the filters wrap round the padded signal
    (30, {"J": 1, "Q": 16}),  # only evenly spaced wavelets
    (2, {"J": 1}),
    (501, {"J": 4, "Q": 3, "T": 0}),
    (4200, {"J": 3, "Q": 2}),  # several blocks
    (4100, {"J": 3, "T": 0}),
    (8000, {"J": 9, "T": 4}),  # two passes down the height
]
cases = pytest.mark.parametrize(("length", "options"), CASES, ids=str)


def speech_like(length):
    """A gliding tone that swells and fades, over faint noise and an offset."""
    t = torch.arange(length)
    return 0.3 + torch.sin(t / 90) ** 2 * torch.sin(0.2 * t + t**2 / (2 * length)) + 0.03 * torch.randn(length)


def coefficients(paths):
    return [path["coef"].cpu() for path in paths]


@every_signal_backend
@cases
def test_matches_the_oracle(backend, device, length, options):
    x = torch.stack([torch.randn(length), speech_like(length)])
    y = coefficients(Scattering1D(backend=backend, out_type="list", **options)(x.to(device)))
    assert y[-1].dtype == torch.float32
    assert oracle.worst_error_1d(y, oracle.scattering_1d(x, **options)) < TOLERANCE


@every_signal_backend
@cases
def test_gradient_matches_float64_autograd(backend, device, length, options):
    x = torch.randn(2, length)
    exact, single = x.double().requires_grad_(), x.to(device).requires_grad_()
    y = torch.cat(coefficients(Scattering1D(backend="torch", out_type="list", **options)(exact)), 1)
    weights = torch.randn(y.shape)
    y.backward(weights.double())
    torch.cat(coefficients(Scattering1D(backend=backend, out_type="list", **options)(single)), 1).backward(weights)
    assert relative_error(single.grad, exact.grad) < 2e-5  # phases of small moduli amplify rounding


@pytest.mark.parametrize("backend", ["torch", "numba"])
@cases
def test_float64_is_exact(backend, length, options):
    x = torch.randn(2, length, dtype=torch.float64)
    y = Scattering1D(backend=backend, out_type="list", **options)(x)
    assert oracle.worst_error_1d(y, oracle.scattering_1d(x, **options)) < 1e-10


def test_float64_gradient_matches_differences_of_the_oracle():
    x, direction = torch.randn(2, 4200, dtype=torch.float64)
    y = Scattering1D(3, Q=2)(x.requires_grad_())
    weights = torch.randn_like(y)
    y.backward(weights)
    ahead, behind = (np.stack(oracle.scattering_1d(x.detach() + step * direction, 3, 2)) for step in (1e-7, -1e-7))
    slope = ((ahead - behind) * weights.numpy()).sum() / 2e-7
    assert (x.grad * direction).sum().item() == pytest.approx(slope, rel=1e-5)


@cases
def test_matches_kymatio_and_so_do_its_descriptions(length, options):
    x = torch.randn(2, 1, length)
    ours = Scattering1D(shape=length, out_type="list", normalization="kymatio-0.3", **options)
    theirs = kymatio.Scattering1D(shape=length, out_type="list", frontend="torch", **options)
    got, want = ours(x), theirs(x)
    assert oracle.worst_error_1d(got, want) < TOLERANCE
    assert [(path["j"], path["n"]) for path in got] == [(path["j"], path["n"]) for path in want]
    assert (ours.J, ours.Q, ours.T, ours.average) == (theirs.J, theirs.Q, theirs.T, theirs.average)
    assert (ours.output_size(), ours.output_size(True)) == (theirs.output_size(), theirs.output_size(True))
    meta, their_meta = ours.meta(), theirs.meta()
    assert meta.keys() == their_meta.keys() and meta.pop("key") == their_meta.pop("key")
    for key, values in meta.items():
        np.testing.assert_allclose(values, their_meta[key], rtol=1e-12, strict=True)
    for spectra, bank in zip(ours.filters(), ([theirs.phi_f], theirs.psi1_f, theirs.psi2_f), strict=True):
        np.testing.assert_allclose(np.atleast_2d(spectra), [each["levels"][0][:, 0] for each in bank], atol=1e-6)


def test_settings_can_be_changed_between_calls_as_in_kymatio():
    x = torch.randn(3, 256)
    layers = Scattering1D(4, 256, 2, normalization="kymatio-0.3"), kymatio.Scattering1D(4, 256, 2, frontend="torch")
    assert oracle.worst_error_1d(*(layer(x) for layer in layers)) < TOLERANCE
    for name, value in [("out_type", "dict"), ("oversampling", 1), ("average", False), ("max_order", 1)]:
        for layer in layers:
            setattr(layer, name, value)
        got, want = (layer(x) for layer in layers)
        assert list(got) == list(want) and oracle.worst_error_1d(list(got.values()), list(want.values())) < TOLERANCE


def test_the_cases_cover_blocks_and_lengths_share_their_plans():
    transform = Scattering1D(3, Q=2).transform
    assert frame(transform, 4200).blocks > 1
    assert len({make_plan(transform, length) for length in range(10**4, 10**6, 9973)}) <= 3


@every_signal_backend
def test_one_nan_signal_leaves_the_others_untouched(backend, device):
    layer, x = Scattering1D(3, Q=2, backend=backend), torch.rand(35, 100, device=device)
    spoiled = x.clone()
    spoiled[2, 30] = torch.nan
    (spoiled_y, spoiled_pull), (y, pull) = (torch.func.vjp(layer, signals) for signals in (spoiled, x))
    others = torch.arange(35) != 2
    assert spoiled_y[2].isnan().all() and y.isfinite().all()
    torch.testing.assert_close(spoiled_y[others], y[others])
    torch.testing.assert_close(spoiled_pull(y)[0][others], pull(y)[0][others])


@every_signal_backend
@pytest.mark.parametrize("level", [0.0, 0.7])
def test_silence_has_finite_derivatives(backend, device, level):
    x = torch.full((1, 100), level, device=device, requires_grad=True)
    y = Scattering1D(3, Q=2, backend=backend)(x)
    (first,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    (second,) = torch.autograd.grad(first.square().sum(), x)
    assert y[:, 1:].abs().max() < 1e-6
    assert first.isfinite().all() and second.isfinite().all()


@every_signal_backend
def test_empty_batch(backend, device):
    x = torch.empty(0, 3, 64, device=device, requires_grad=True)
    y = Scattering1D(4, backend=backend)(x)
    y.sum().backward()
    assert y.shape == (0, 3, 13, 4) and x.grad.shape == x.shape
    assert Scattering1D(4, T=0, out_type="dict", backend=backend)(x)[(0,)].shape == (0, 3, 64)


@every_signal_backend
def test_huge_and_tiny_signals_are_as_accurate_as_any(backend, device):
    x, sizes = torch.randn(100), torch.tensor([1, 1e20, 1e-20, 1e37, 1e-33])[:, None]
    signals = (x * sizes).to(device).requires_grad_()
    y = Scattering1D(3, Q=2, backend=backend)(signals)
    y.sum().backward()
    for each, gradient, size in zip(y.detach().cpu(), signals.grad, sizes, strict=True):
        assert oracle.worst_error_1d(each.double() / size, oracle.scattering_1d(x, 3, 2)) < TOLERANCE
        assert relative_error(gradient, signals.grad[0]) < TOLERANCE


def test_paths_and_times_find_a_tremolo_and_a_click():
    layer, t = Scattering1D(9, Q=8, sample_rate=8000), torch.arange(8000) / 8000
    strengths = layer(torch.sin(2 * torch.pi * 1000 * t) * (1 + torch.sin(2 * torch.pi * 44 * t))).mean(-1)
    ranked = [layer.paths[k] for k in strengths.argsort(descending=True)]
    carrier, tremolo = (next(path for path in ranked if path.order == order) for order in (1, 2))
    assert abs(carrier.frequency[0] - 1000) < 1.2 * carrier.bandwidth[0] < 80
    assert abs(tremolo.frequency[1] - 44) < tremolo.bandwidth[1] < 20
    assert carrier.frequency[0] == pytest.approx(8000 * layer.meta()["xi"][layer.paths.index(carrier), 0])
    times = layer.times(8000)
    click = layer((t == round(times[5] * 8000) / 8000).float())[1].numpy()
    assert len(times) == len(click) and click.argmax() == 5 and click[4] == pytest.approx(click[6], rel=1e-4)


def test_output_layers_follow_their_definitions():
    layer = Scattering1D(4, Q=2)
    y = layer(torch.randn(2, 256))
    logs, ratios = LogScattering(layer, eps=1e-3)(y), NormalizeByParent(layer, eps=0)(y)
    for k, path in enumerate(layer.paths):
        torch.testing.assert_close(logs[:, k], (y[:, k] + 1e-3).log() if path.order else y[:, k])
        torch.testing.assert_close(ratios[:, k], y[:, k] / y[:, 1 + path.n[0]] if path.order == 2 else y[:, k])


def test_numpy_and_scikit_learn_front_ends():
    x = np.random.default_rng(0).integers(-999, 999, (3, 100), np.int16)
    want = oracle.scattering_1d(x, 3, 2)
    y = ondelet.numpy.Scattering1D(3, 100, 2)(x)
    assert y.dtype == np.float32 and oracle.worst_error_1d(y, want) < TOLERANCE
    assert (
        oracle.worst_error_1d(list(ondelet.numpy.Scattering1D(3, Q=2, out_type="dict")(x).values()), want) < TOLERANCE
    )
    for shape in (None, 100):
        transformer = ondelet.sklearn.Scattering1D(3, shape, 2)
        assert np.array_equal(transformer.transform(x), y.reshape(3, -1))
        assert transformer.output_size() == len(transformer.meta()["order"]) == len(want)
