"""What only a real GPU can show. The values are checked with the other back ends'."""

import pytest
import torch
from backends import needs_gpu, relative_error

from ondelet import Scattering2D

pytestmark = needs_gpu


def both_ways(layer, x):
    x = x.detach().requires_grad_()
    y = layer(x)
    return y.detach(), torch.autograd.grad(y, x, y.detach())[0]


@pytest.mark.parametrize(("shape", "J"), [((224, 224), 3), ((97, 130), 2), ((520, 212), 2)])
@pytest.mark.parametrize("backend", ["triton", "torch"])
def test_large_images_match_float64_even_where_tf32_is_allowed(backend, shape, J, rounded_products):
    x = torch.rand(3, *shape, device="cuda")
    y, gradient = both_ways(Scattering2D(J, backend=backend), x)
    exact, exact_gradient = both_ways(Scattering2D(J), x.double())
    assert max(relative_error(y[:, k], exact[:, k]) for k in range(y.shape[1])) < 1e-5
    assert relative_error(gradient, exact_gradient) < 1e-5


def test_follows_the_stream_without_synchronising_and_can_be_captured():
    layer, x = Scattering2D(2, backend="triton"), torch.rand(6, 32, 32, device="cuda")
    want = both_ways(layer, 2 * x)
    torch.cuda.synchronize()
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(50_000_000)  # work on another stream would run ahead of its input
            aside = both_ways(layer, 2 * x)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = both_ways(layer, x)
    x *= 2
    graph.replay()
    torch.testing.assert_close(aside, want)
    torch.testing.assert_close(replayed, want)


def test_memory_is_capped_and_offsets_pass_two_billion():
    if torch.cuda.mem_get_info()[0] < 14 * 2**30:
        pytest.skip("needs 14 GiB of GPU memory")
    layer, x = Scattering2D(2, backend="triton"), torch.rand(420_000, 32, 32, device="cuda", requires_grad=True)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    y, gradient = both_ways(layer, x)
    assert y.numel() > 2**31
    assert torch.cuda.max_memory_allocated() - before < y.nbytes + x.nbytes + 2**30
    torch.testing.assert_close((y[-3:], gradient[-3:]), both_ways(layer, x[-3:]))


def test_compiles_and_runs_under_autocast():
    layer, x = Scattering2D(2, backend="triton"), torch.rand(6, 32, 32, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        got = both_ways(torch.compile(layer, fullgraph=True), x)
    torch.testing.assert_close(got, both_ways(layer, x))
