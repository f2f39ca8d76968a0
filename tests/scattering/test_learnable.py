import oracle
import pytest
import torch

from ondelet import LearnableScattering2D
from ondelet.analysis.plots import plot_filter_bank
from ondelet.scattering.backends import portable


def test_starts_as_the_fixed_transform_and_freezes_into_the_fused_one():
    layer, x = LearnableScattering2D(3, L=4), torch.rand(2, 24, 32)
    assert oracle.worst_path_error(layer(x).detach(), oracle.scattering(x, 3, 4)) < 1e-5
    torch.nn.init.normal_(layer.changes, std=0.3)
    frozen = layer.freeze()
    assert frozen.backend_for(x).name == "numba" and not list(frozen.parameters())
    assert oracle.worst_path_error(frozen(x), layer(x.double()).detach()) < 1e-5
    assert oracle.worst_path_error(frozen(x), oracle.scattering(x, 3, 4)) > 0.1
    learned, fixed = (plot_filter_bank(each).axes[0].images[0].get_array() for each in (layer, frozen))
    assert (learned == fixed).all()


def test_gradients_reach_every_wavelet_parameter():
    layer, x = LearnableScattering2D(2, L=2).double(), torch.rand(8, 8, dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda c: torch.func.functional_call(layer, {"changes": c}, x), layer.changes)
    layer(x).sum().backward()
    assert (layer.changes.grad != 0).all()


@pytest.fixture
def two_planes_kept(monkeypatch):
    monkeypatch.setattr(portable, "_CPU_CHUNK", 2 * 16 * 16)
    monkeypatch.setattr(portable, "_CPU_KEPT", 2 * 2 * 16 * 16)


def test_a_large_batch_keeps_no_more_paths_than_a_small_one(two_planes_kept):
    def saved_for_backward(planes):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), lambda _: None):
            LearnableScattering2D(2, L=2)(torch.rand(planes, 8, 8))
        return sum(sizes)

    assert saved_for_backward(2) > saved_for_backward(1)
    assert saved_for_backward(30) - saved_for_backward(2) <= 28 * 8 * 8


def test_recomputed_paths_have_every_derivative(two_planes_kept):
    layer, x = LearnableScattering2D(2, L=2).double(), torch.rand(4, 8, 8, dtype=torch.float64, requires_grad=True)

    def run(changes, images):
        return torch.func.functional_call(layer, {"changes": changes}, images)

    inputs = layer.changes, x
    assert torch.autograd.gradcheck(run, inputs, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(run, inputs, fast_mode=True)
    by_func = torch.func.grad(lambda *inputs: run(*inputs).sum(), (0, 1))(*inputs)
    torch.testing.assert_close(torch.autograd.grad(run(*inputs).sum(), inputs), by_func)
    by_scale = torch.func.grad(lambda scale: scale * layer(x).sum())(torch.ones(()).double())
    torch.testing.assert_close(by_scale, layer(x).sum())


class OnMps(torch.Tensor):
    """Says that it is on an MPS device, and like one refuses to be float64."""

    device = torch.device("mps")

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        if function is torch.Tensor.cpu:
            return result.as_subclass(torch.Tensor)
        if isinstance(result, torch.Tensor) and result.dtype == torch.float64:
            raise TypeError("MPS has no float64.")
        return result


def test_needs_no_float64_on_the_device():
    layer, x = LearnableScattering2D(2, L=2), torch.rand(8, 8)
    on_mps = layer.changes.as_subclass(OnMps)
    got, want = torch.func.functional_call(layer, {"changes": on_mps}, x), layer(x)
    assert torch.equal(got, want)
    assert torch.equal(*(torch.autograd.grad(y.sum(), layer.changes)[0] for y in (got, want)))
