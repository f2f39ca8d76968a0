"""The fused CPU kernels use raw memory and a disk cache; neither may ever show in a result."""

import os
import subprocess
import sys

import numpy as np
import oracle
import pytest
import torch
from backends import relative_error
from guarded import Guarded
from hypothesis import given, settings
from hypothesis import strategies as st

from ondelet.native import threads
from ondelet.native.compiler import host_compiler
from ondelet.scattering.backends import cpu, portable
from ondelet.scattering.backends.butterflies import butterfly, smallest_factor
from ondelet.scattering.backends.cpu import images, runner
from ondelet.scattering.backends.cpu.chains import LARGEST_PRIME
from ondelet.scattering.backends.cpu.layout import Layout
from ondelet.scattering.plan2d import Plan2D
from ondelet.scattering.signals.framing import frame
from ondelet.scattering.signals.plan import Plan1D
from ondelet.scattering.signals.transform import Transform1D
from ondelet.scattering.transform import Transform
from ondelet.torch import Scattering1D

COLUMNS = [2**bits for bits in range(host_compiler().lanes.bit_length())]

# Of the values and of the gradients.
every_precision = pytest.mark.parametrize(
    ("dtype", "error", "gradient_error"), [(torch.float32, 1e-5, 1e-4), (torch.float64, 1e-11, 1e-10)]
)


def columns_for(dtype, columns):
    return min(columns, host_compiler().vector_bytes // dtype.itemsize)


@pytest.mark.parametrize("n", [*range(1, 33), 36, 37, 40, 41, 43, 47])
def test_butterflies_are_dfts(n):
    x = np.random.default_rng(n).normal(size=2 * n)
    operations, outputs = butterfly(n, -1)
    values = list(x)
    for a, b, c in operations:
        values.append(values[a] + c * values[b])
    y = np.array([values[a] * c for a, c in outputs])
    np.testing.assert_allclose(y.view(complex), np.fft.fft(x.view(complex)), atol=1e-12)


@every_precision
@given(seed=st.integers(0, 2**31), columns=st.sampled_from(COLUMNS))
def test_random_shapes_stay_inside_their_buffers(dtype, error, gradient_error, seed, columns):
    rng = np.random.default_rng(seed)
    J, L, planes = int(rng.integers(1, 4)), int(rng.integers(1, 5)), int(rng.integers(1, 20))
    options = {"J": J, "L": L, "max_order": int(rng.integers(1, 3)), "oversampling": int(rng.random() < 0.2)}
    plan, layout = (
        Plan2D(Transform(**options), *rng.integers(2**J, 90, 2).tolist()),
        Layout(columns_for(dtype, columns), int(rng.integers(L)) + 1),
    )
    memory = Guarded()
    x = memory.floats(planes, *plan.shape, dtype=dtype).normal_(generator=torch.Generator().manual_seed(seed))
    weights = memory.floats(planes, *plan.output_shape, dtype=dtype).normal_()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "aligned_zeros", memory.bytes)
        patch.setattr(runner, "empty_floats", memory.floats)
        y, gradient = cpu.scatter(plan, x, layout), cpu.scatter_adjoint(plan, x, weights, layout)
    assert memory.intact()
    assert oracle.worst_path_error(y, oracle.scattering(x, **options)) < error
    assert relative_error(gradient, portable.scatter_adjoint(plan, x.double(), weights.double())) < gradient_error


@every_precision
@settings(max_examples=6)
@given(seed=st.integers(0, 2**31), columns=st.sampled_from([1, COLUMNS[-1]]))
def test_random_signals_stay_inside_their_buffers(dtype, error, gradient_error, seed, columns):
    rng = np.random.default_rng(seed)
    J, planes = int(rng.integers(1, 6)), int(rng.integers(1, 20))
    length = int(2 ** rng.uniform(J + 2, 12))  # in shorter signals, some paths hold only rounding
    options = {
        "J": J,
        "Q": (int(rng.integers(1, 5)), int(rng.integers(1, 3))),
        "T": [None, None, 0, int(rng.integers(1, length))][rng.integers(4)],
        "oversampling": int(rng.random() < 0.2),
    }
    layer = Scattering1D(out_type="list", **options)
    framing, layout = frame(layer.transform, length), Layout(columns_for(dtype, columns), int(rng.integers(1, 3)))
    plan, memory = Plan1D(layer.transform, framing.size), Guarded()
    x = memory.floats(planes, length, dtype=dtype).normal_(generator=torch.Generator().manual_seed(seed))
    weights = memory.floats(planes, *framing.output_shape, dtype=dtype).normal_()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "aligned_zeros", memory.bytes)
        patch.setattr(runner, "empty_floats", memory.floats)
        y, gradient = cpu.scatter(plan, x, layout), cpu.scatter_adjoint(plan, x, weights, layout)
    assert memory.intact()
    want = oracle.scattering_1d(x, **options)
    assert oracle.worst_error_1d(list(y.flatten(1).split([path.shape[1] for path in want], 1)), want) < error
    assert relative_error(gradient, portable.scatter_adjoint(plan, x.double(), weights.double())) < gradient_error


@pytest.mark.parametrize(
    ("plan", "size"), [(Plan2D(Transform(3, L=3), 40, 57), (40, 57)), (Plan1D(Transform1D(3), 256), (100,))]
)
def test_every_layout_gives_the_same_bits(plan, size):
    x = torch.rand(5, *size)
    first, *others = (cpu.scatter(plan, x, Layout(columns, 1 + columns % 3)) for columns in COLUMNS)
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.parametrize("columns", [1, COLUMNS[-1]])
def test_prefetching_changes_no_bit(monkeypatch, columns):
    def both_ways():
        plan, layout = Plan2D(Transform(2, L=3), 28, 41), Layout(columns, 1)
        return (y := cpu.scatter(plan, x, layout)), cpu.scatter_adjoint(plan, x, y, layout)

    x = torch.rand(3, 28, 41)
    want = both_ways()
    monkeypatch.setattr(images, "_CACHED_BYTES", 0)
    assert all(map(torch.equal, both_ways(), want))


@pytest.mark.parametrize("shape", [(102, 210), (198, 9)], ids=["Rader and Bluestein", "Rader with twiddles"])
def test_sides_with_large_prime_factors(shape):
    plan, x = Plan2D(Transform(1, L=2), *shape), torch.randn(2, *shape)
    assert max(smallest_factor(side // 2) for side in plan.padded) > LARGEST_PRIME
    y = cpu.scatter(plan, x)
    assert oracle.worst_path_error(y, oracle.scattering(x, 1, 2)) < 1e-5
    assert (
        relative_error(cpu.scatter_adjoint(plan, x, y), portable.scatter_adjoint(plan, x.double(), y.double())) < 1e-4
    )


def test_long_prime_butterflies_keep_faint_detail_on_a_bright_ground():
    plan, x = Plan2D(Transform(1, L=2), 82, 90), 1 + 0.02 * torch.randn(1, 82, 90)
    assert plan.padded == (2 * 43, 2 * 47)
    assert oracle.worst_path_error(cpu.scatter(plan, x), oracle.scattering(x, 1, 2)) < 1e-5


def test_threads_without_openmp(monkeypatch):
    plan, x = Plan2D(Transform(2), 32, 32), torch.rand(100, 32, 32)
    want = cpu.scatter(plan, x)
    monkeypatch.setattr(threads, "_pytorch_team", lambda: None)
    assert torch.equal(cpu.scatter(plan, x), want)


def test_wrong_tensors_never_reach_the_kernels():
    plan, x = Plan2D(Transform(1), 8, 8), torch.rand(2, 8, 8)
    for wrong in (x.half(), x.mT, x[:, :7].contiguous()):
        with pytest.raises(ValueError, match="contiguous float32"):
            cpu.scatter(plan, wrong)
    with pytest.raises(ValueError, match="shape"):
        cpu.scatter_adjoint(plan, x, torch.rand(1, *plan.output_shape))


CHECK = """
import torch, ondelet
x, layer = torch.rand(3, 20, 17, requires_grad=True), ondelet.Scattering2D(2, L=3)
y, exact = layer(x), ondelet.Scattering2D(2, L=3, backend="torch")(x.double())
assert torch.allclose(y.double(), exact, rtol=1e-4, atol=1e-6)
assert torch.allclose(*(torch.autograd.grad(z.sum(), x)[0] for z in (y, exact)), atol=1e-3)
for layer in (ondelet.WaveletNeuron(1.0, 2.0), ondelet.create_model("multipath", 2, 3, (20, 17), paths=2).wavelets):
    results = []
    for dtype in (torch.float32, torch.float64):
        y = layer.to(dtype)(x[None].to(dtype))
        results.append([y, *torch.autograd.grad((y**3).sum(), [x, *layer.parameters()])])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3, check_dtype=False)
"""
CHECK_MORE = """
assert torch.allclose(*(ondelet.Scattering2D(1, backend=b)(x.double()) for b in ("numba", "torch")), 1e-11, 1e-13)
from ondelet.torch import Scattering1D
x = torch.rand(24, requires_grad=True)
y, exact = Scattering1D(3)(x), Scattering1D(3, backend="torch")(x.double())
assert torch.allclose(y.double(), exact, rtol=1e-4, atol=1e-6)
assert torch.allclose(*(torch.autograd.grad(z.sum(), x)[0] for z in (y, exact)), atol=1e-4)
"""


def start(script=CHECK, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.Popen([sys.executable, "-c", script], env=environment, stderr=subprocess.PIPE, text=True)


def notices(process):
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    return errors.count("compiling")


def test_the_cache_survives_races_and_damage(tmp_path):
    assert sum([notices(process) for process in [start(ONDELET_CACHE_DIR=tmp_path) for _ in range(2)]]) in (1, 2)
    assert notices(start(ONDELET_CACHE_DIR=tmp_path)) == 0
    for index, file in enumerate(path for path in tmp_path.rglob("*") if path.is_file()):
        code = file.read_bytes()
        file.write_bytes(code[: len(code) // 2] if index % 2 else code[:200] + bytes(50) + code[250:-1] + b"x")
    assert notices(start(ONDELET_CACHE_DIR=tmp_path)) == 1


def test_runs_without_a_writable_cache(tmp_path):
    (tmp_path / "file").touch()
    assert notices(start(ONDELET_CACHE_DIR=tmp_path / "file")) == 1


@pytest.mark.skipif(host_compiler().lanes < 8, reason="needs an x86 processor with AVX2")
@pytest.mark.parametrize(("name", "features"), [("haswell", "+avx2,+fma"), ("x86-64", "+sse2")])
def test_narrower_vectors(name, features):
    notices(start(CHECK + CHECK_MORE, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features))
