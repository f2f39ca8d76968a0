"""Scattering1D and Scattering2D among the rest of PyTorch."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

import kymatio
import numpy as np
import onnxruntime
import oracle
import pytest
import torch
from backends import RoundedProducts, relative_error
from torch import nn
from torch.utils.data import DataLoader, default_collate

import ondelet.numpy
from ondelet import InputError, LearnableScattering2D, RotationPool
from ondelet.scattering.backends import cpu
from ondelet.scattering.planning import forget_plans
from ondelet.torch import Scattering1D, Scattering2D

on_cpu = pytest.mark.parametrize("backend", ["auto", "torch"])


class Images:
    small = partial(Scattering2D, 2, L=2)

    def rand(*shape, **options):
        return torch.rand(shape, **options)

    def error(y, x):
        return oracle.worst_path_error(y, oracle.scattering(x, 2, 2))


class Signals:
    small = partial(Scattering1D, 3)

    def rand(*shape, **options):
        """As many samples as images of this shape have pixels."""
        return torch.rand(*shape[:-2], shape[-2] * shape[-1], **options)

    def error(y, x):
        return oracle.worst_error_1d(y, oracle.scattering_1d(x, 3))


@pytest.fixture(params=[Signals, Images], ids=["1d", "2d"])
def kind(request):
    return request.param


def test_auto_says_what_it_takes_and_a_named_backend_runs_or_raises(kind):
    x = kind.rand(8, 8)
    assert kind.small().backend_for(x).name == kind.small().backend_for(x.double()).name == "numba"
    name, reason = kind.small().backend_for(x.to("meta"))
    assert name == "torch" and "meta" in reason
    with pytest.raises(InputError, match="meta"):
        kind.small(backend="numba")(x.to("meta"))
    with pytest.raises(InputError, match="float64"):
        Scattering2D(1, backend="triton")(torch.rand(8, 8).double())


@on_cpu
def test_strides_and_leading_axes(kind, backend):
    layer, x = kind.small(backend=backend), torch.rand(2, 3, 20, 24)
    for view in (x.mT, x[:, 1:, ::2, 3:], x.to(memory_format=torch.channels_last), x[:1].expand(3, -1, -1, -1)):
        torch.testing.assert_close(layer(view), layer(view.contiguous()))
    torch.testing.assert_close(layer(x[0, 1]), layer(x)[0, 1])
    one = (9, 5, 6) if kind is Images else (20, 8, 3)
    assert layer(x.view(1, 2, 1, 3, 20, 24)).shape == (1, 2, 1, 3, *one)
    assert layer(x.to("meta")).shape == (2, 3, *one)


@on_cpu
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_float32(kind, backend, dtype):
    layer, x = kind.small(backend=backend), kind.rand(2, 12, 12).to(dtype).requires_grad_()
    exact = x.detach().float().requires_grad_()
    want = layer(exact)
    want.sum().backward()
    assert torch.equal(layer(x), want.to(dtype))
    with torch.autocast("cpu", dtype):
        y = layer(x)
    y.sum().backward()
    assert torch.equal(y, want) and torch.equal(x.grad, exact.grad.to(dtype))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Scattering2D(0), "J=0"),
        (lambda: Scattering2D(2.5), "J=2.5"),
        (lambda: Scattering2D(2, L=0), "L=0"),
        (lambda: Scattering2D(2, max_order=0), "max_order=0"),
        (lambda: Scattering2D(2, oversampling=3), "oversampling=3"),
        (lambda: Scattering2D(2, backend="skcuda"), "skcuda"),
        (lambda: LearnableScattering2D(2, backend="numba"), "backend='numba'"),
        (lambda: Scattering2D(2, L=3, wavelets=torch.ones(3, 2, 4)), r"\(2, 3, 4\), not \(3, 2, 4\)"),
        (lambda: Scattering2D(2, L=3, wavelets=torch.ones(24)), r"not \(24,\)"),
        (lambda: Scattering2D(2, wavelets="morlet"), "real numbers"),
        (lambda: Scattering1D(2, normalization="energy"), "normalization='energy'"),
        (lambda: Scattering2D(2, 32), "shape=32"),
        (lambda: Scattering2D(6, (32, 32)), "lower J"),
        (lambda: Scattering2D(4)(torch.rand(8, 64)), "8×64"),
        (lambda: Scattering2D(2)(torch.rand(8)), "height, width"),
        (lambda: Scattering2D(2, (8, 8))(torch.rand(9, 8)), "leave `shape` out"),
        (lambda: Scattering2D(2, border="periodic")(torch.rand(9, 8)), "multiples"),
        (lambda: Scattering2D(2, pre_pad=True)(torch.rand(14, 12)), "pre_pad"),
        (lambda: Scattering2D(2)(torch.rand(1).expand(9000, 9000)), "limit"),
        (lambda: Scattering2D(2)(torch.ones(8, 8, dtype=torch.uint8)), "uint8"),
        (lambda: Scattering2D(2)(torch.ones(8, 8, dtype=torch.complex64)), "complex64"),
        (lambda: Scattering2D(2)(np.ones((8, 8))), "Scattering2D from ondelet.numpy"),
        (lambda: Scattering2D(2, frontend="numpy"), "Scattering2D from ondelet.numpy"),
        (lambda: Scattering2D(2).filters(), "pass `shape`"),
        (lambda: Scattering1D(2)(np.ones(8)), "Scattering1D from ondelet.numpy"),
        (lambda: Scattering1D(2, frontend="sklearn"), "Scattering1D from ondelet.sklearn"),
        (lambda: Scattering1D(-1), "J=-1"),
        (lambda: Scattering1D(2, Q=0), "Q=0"),
        (lambda: Scattering1D(2, Q=(1, 1, 1)), "a pair"),
        (lambda: Scattering1D(2, T=0.5), "T=0.5"),
        (lambda: Scattering1D(2, T="global"), "T='global'"),
        (lambda: Scattering1D(2, 16, T=17), "cannot exceed"),
        (lambda: Scattering1D(2, T=4, average=False), "conflict"),
        (lambda: Scattering1D(2, T=0)(torch.rand(16)), "'list' or 'dict'"),
        (lambda: Scattering1D(2, oversampling=-1), "oversampling=-1"),
        (lambda: Scattering1D(2, out_type="tuple"), "tuple"),
        (lambda: Scattering1D(2, backend="triton"), "triton"),
        (lambda: Scattering1D(2, sample_rate=0), "sample_rate=0"),
        (lambda: Scattering1D(2, (8, 8)), "length alone"),
        (lambda: Scattering1D(2, 8)(torch.rand(9)), "leave `shape` out"),
        (lambda: Scattering1D(8)(torch.rand(86)), "leaves none"),
        (lambda: Scattering1D(12, 100, T=8), "far longer"),
        (lambda: Scattering1D(2)(torch.rand(50, 1)), "time is the last axis"),
        (lambda: Scattering1D(2)(torch.rand(5, 0)), "time is the last axis"),
        (lambda: Scattering1D(2)(torch.rand(())), "length"),
        (lambda: Scattering1D(2)(torch.ones(8, dtype=torch.int16)), "int16"),
        (lambda: RotationPool(Scattering1D(2)), "no angles"),
    ],
)
def test_mistakes_are_named(make, words):
    with pytest.raises((InputError, TypeError), match=words):
        make()


@pytest.mark.parametrize(
    ("name", "arguments", "attributes"),
    [
        ("Scattering1D", (5, 256, (4, 2)), ["phi_f", "psi1_f", "psi2_f"]),
        ("Scattering2D", (3, (12, 17), 3), ["phi", "psi"]),
    ],
)
def test_filters_under_kymatios_names(name, arguments, attributes):
    options = {"normalization": "kymatio-0.3"} if name == "Scattering1D" else {}
    ours, theirs = partial(getattr(ondelet.numpy, name), **options), getattr(kymatio, name)(*arguments)
    for attribute in attributes:
        got, want = (np.atleast_1d(getattr(layer, attribute)) for layer in (ours(*arguments), theirs))
        for our_filter, their_filter in zip(got, want, strict=True):
            for a, b in zip(our_filter.pop("levels"), their_filter.pop("levels"), strict=True):
                np.testing.assert_allclose(a, b, atol=1e-6)
            assert our_filter == pytest.approx(their_filter)
        with pytest.raises(AttributeError, match="`shape`"):
            getattr(ours(2), attribute)


def test_numpy_numbers_are_arguments():
    images = Scattering2D(np.int64(2), np.array([8, 12]), np.array(2), np.uint8(1), oversampling=np.array(1))
    assert repr(images) == repr(Scattering2D(2, (8, 12), 2, 1, oversampling=1))
    signals = Scattering1D(np.array(3), np.int32(64), np.array([4, 2]), np.array(4), np.int8(2), None, np.array(1))
    assert repr(signals) == repr(Scattering1D(3, 64, (4, 2), 4, 2, None, 1))
    assert Scattering1D(3, np.array(64), np.int64(4)).Q == (4, 1)


def test_lowered_matrix_precision_does_not_reach_the_transform(rounded_products):
    x = torch.rand(8, 64, 64)
    with RoundedProducts():
        maps, means = (Images.small(backend="torch", global_average=flag)(x) for flag in (False, True))
        rounded_product = x @ x
    assert relative_error(rounded_product, x.double() @ x.double()) > 1e-4
    assert Images.error(maps, x) < 1e-5
    assert relative_error(means, maps.mean((-2, -1))) < 1e-6


def test_copies_and_saves(kind):
    layer, x, file = kind.small(), kind.rand(12, 12), io.BytesIO()
    want = layer(x)
    torch.save(layer, file)
    file.seek(0)
    for other in (pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer), torch.load(file, weights_only=False)):
        assert torch.equal(other(x), want)


def test_layers_that_version_0_1_pickled_still_run():
    old = pickle.loads(Path(__file__).with_name("layers-0.1.pickle").read_bytes())
    scattering = Scattering2D(2, (12, 12), L=2)
    ratios = ondelet.NormalizeByParent(scattering)
    new, x = nn.Sequential(scattering, ratios, RotationPool(ratios)), torch.rand(3, 12, 12)
    assert torch.equal(old(x), new(x)) and repr(old) == repr(new)


def test_loads_a_kymatio_checkpoint_strictly(kind):
    x = kind.rand(2, 8, 8)
    if kind is Images:
        peer, layer = kymatio.Scattering2D(2, (8, 8), L=2, frontend="torch"), kind.small()
    else:
        peer, layer = kymatio.Scattering1D(3, 64, frontend="torch"), kind.small(normalization="kymatio-0.3")
    theirs, ours = (nn.Sequential(s, nn.Flatten(), nn.Linear(peer(x)[0].numel(), 3)) for s in (peer, layer))
    ours.load_state_dict(theirs.state_dict(), strict=True)
    torch.testing.assert_close(ours(x), theirs(x))
    with pytest.raises(RuntimeError, match="Unexpected"):
        ours.load_state_dict(theirs.state_dict() | {"0.other": x})


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_runs_in_data_loader_workers(method):
    both, x = nn.Sequential(Images.small(), nn.Flatten(), Signals.small()), torch.rand(64, 32, 32)
    want = both(x)
    loader = DataLoader(x[None], None, collate_fn=both, num_workers=1, multiprocessing_context=method, timeout=120)
    assert torch.equal(default_collate(list(loader))[0], want)


def test_threads_share_a_layer(kind):
    forget_plans()
    layer, batches = kind.small(), kind.rand(8, 40, 36, 28)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(layer, batches))
    assert torch.equal(torch.stack(results), layer(batches))


@on_cpu
def test_tables_built_in_one_mode_serve_another(kind, backend):
    forget_plans()
    layer, x = kind.small(backend=backend), kind.rand(1, 8, 8, requires_grad=True)
    with torch.inference_mode():
        want = layer(x)
    layer(x).mul_(2).sum().backward()
    torch.testing.assert_close(layer(x), want)
    assert x.grad.abs().sum() > 0


@on_cpu
def test_function_transforms(kind, backend):
    forget_plans()
    layer, exact, x = kind.small(backend=backend), kind.small(backend="torch"), kind.rand(3, 6, 5)

    def energy(scatter, image):
        return scatter(image).square().sum()

    for transform in (
        lambda s, x: torch.vmap(s, in_dims=-1)(x.movedim(0, -1)),
        lambda s, x: torch.vmap(torch.func.grad(partial(energy, s)))(x),
        lambda s, x: torch.func.jacrev(s)(x[0]),
        lambda s, x: torch.func.jacfwd(s)(x[0]),
        lambda s, x: torch.func.hessian(partial(energy, s))(x[0]),
        lambda s, x: torch.autograd.functional.hvp(partial(energy, s), x[0], x[1])[1],
    ):
        assert relative_error(transform(layer, x), transform(exact, x.double())) < 1e-4


def test_first_and_second_derivatives_pass_gradcheck(kind):
    x = kind.rand(5, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(kind.small(), x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(kind.small(), x)


def test_operators_pass_opcheck(kind):
    x = kind.rand(3, 8, 12, requires_grad=True)
    torch.library.opcheck(torch.ops.ondelet.scatter.default, (x, kind.small().transform.to_json(), "auto"))


@on_cpu
def test_compiles_to_one_graph_for_changing_shapes(kind, backend):
    torch.compiler.reset()
    layer = kind.small(backend=backend)
    compiled = torch.compile(lambda x: layer(2 * x).square(), fullgraph=True, backend="aot_eager")
    for shape in [(2, 3, 12, 12), (5, 3, 12, 12), (4, 3, 16, 20)]:
        x = kind.rand(*shape, requires_grad=True)
        got, want = compiled(x), layer(2 * x).square()
        torch.testing.assert_close(got, want)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (got, want)))


def test_inductor_calls_the_fused_kernels_forward_and_backward():
    model, x = nn.Sequential(Images.small(), nn.Flatten(), Signals.small()), torch.rand(2, 12, 12, requires_grad=True)
    compiled = torch.compile(lambda x: model(2 * x).square(), fullgraph=True)
    with (
        patch.object(cpu, "scatter", wraps=cpu.scatter) as forward_kernel,
        patch.object(cpu, "scatter_adjoint", wraps=cpu.scatter_adjoint) as backward_kernel,
    ):
        actual = compiled(x)
        actual_gradient = torch.autograd.grad(actual.sum(), x)
    assert (forward_kernel.call_count, backward_kernel.call_count) == (2, 2)
    expected = model(2 * x).square()
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(actual_gradient, torch.autograd.grad(expected.sum(), x))


def test_unaveraged_paths_compile():
    layer = Scattering1D(3, T=0, out_type="dict")
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for x in (torch.rand(2, 50), torch.rand(2, 70)):
        torch.testing.assert_close(compiled(x), layer(x))


@on_cpu
def test_exports_with_a_dynamic_batch(kind, backend):
    layer, file = kind.small(backend=backend), io.BytesIO()
    program = torch.export.export(layer, (kind.rand(2, 3, 12, 12),), dynamic_shapes=({0: torch.export.Dim("n")},))
    assert ("ondelet.scatter" in str(program.graph)) == (backend == "auto")
    torch.export.save(program, file)
    loaded, x = torch.export.load(file).module(), kind.rand(5, 3, 12, 12)
    torch.testing.assert_close(loaded(x), layer(x))
    zeros = kind.rand(2, 3, 12, 12).zero_().requires_grad_()
    assert torch.autograd.grad(loaded(zeros).sum(), zeros)[0].isfinite().all()


def test_onnx_runtime_agrees(kind, tmp_path):
    layer, x = kind.small().eval(), kind.rand(5, 3, 54, 40)  # as a signal, several blocks
    torch.onnx.export(layer, (x[:2],), tmp_path / "s.onnx", dynamic_shapes=({0: "batch"},), verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "s.onnx")
    (y,) = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    assert kind.error(y, x) < 1e-5


@pytest.mark.parametrize(("dtype", "result"), [("f4", "f4"), (">f4", "f4"), ("u1", "f4"), ("f8", "f8")])
def test_numpy_front_end(dtype, result):
    x = np.random.default_rng(0).integers(0, 255, (2, 12, 16)).astype(dtype)[:, ::-1]
    x.flags.writeable = False
    y = ondelet.numpy.Scattering2D(2, (12, 16), L=2)(x)
    assert y.dtype == result and oracle.worst_path_error(y, oracle.scattering(x, 2, 2)) < 1e-5
    assert np.array_equal(ondelet.numpy.Scattering2D(2, L=2, out_type="list")(x)[3]["coef"], y[:, 3])
