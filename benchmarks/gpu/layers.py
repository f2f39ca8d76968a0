"""Every layer beside its peer on one device: time forward and with backward, error, peak memory and first call."""

import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from device import capture_graph, compute_relative_error, create_parser, describe_device, measure_peak_megabytes
from timing import best_split_seconds, forward, kymatio_layer, print_header, print_row, seconds, worst_path_error
from torch.utils._pytree import tree_leaves

import ondelet

BUDGET_SECONDS = 0.2


class Case(NamedTuple):
    name: str
    shape: tuple[int, ...]
    create_layers: Callable  # (input shape, device) → (ours by name, the peer)
    compute_error: Callable = compute_relative_error


def create_2d_layers(shape, device, J):
    layers = {backend: ondelet.Scattering2D(J, backend=backend) for backend in ("triton", "torch")}
    return layers, kymatio_layer(J, shape[-2:]).to(device)


def create_learnable_layers(shape, device, J):
    return {"torch": ondelet.LearnableScattering2D(J).to(device)}, kymatio_layer(J, shape[-2:]).to(device)


def create_1d_layers(shape, device, J, Q):
    import kymatio

    peer = kymatio.Scattering1D(J, shape[-1], Q, frontend="torch").to(device)
    return {"torch": ondelet.Scattering1D(J, Q=Q, backend="torch", normalization="kymatio-0.3")}, peer


def create_3d_layers(shape, device, J, L):
    from volumes import kymatio_layer

    return {"torch": ondelet.HarmonicScattering3D(J, L=L)}, kymatio_layer(J, shape[-3:], L).to(device)


def create_wavelet_layers(shape, device):
    from wavelets import ptwt_level

    neuron = ondelet.WaveletNeuron(wavelet="db3").to(device)
    return {"torch": neuron}, lambda x: ptwt_level(x, neuron.low_pass(torch.float32))


def compute_band_error(actual, expected):
    return compute_relative_error(actual, torch.stack(expected, 2)[..., 1:-1, 1:-1])


def list_cases(device):
    def create_2d_case(shape, J):
        return Case(f"2-D, J={J}", shape, partial(create_2d_layers, J=J), worst_path_error)

    cases = [
        create_2d_case((128, 3, 32, 32), 2),
        create_2d_case((128, 3, 224, 224), 3),
        Case("1-D, J=8, Q=12", (32, 8192), partial(create_1d_layers, J=8, Q=12)),
        Case("3-D, J=2, L=3", (8, 64, 64, 64), partial(create_3d_layers, J=2, L=3)),
        Case("Learnable 2-D, J=2", (128, 3, 32, 32), partial(create_learnable_layers, J=2), worst_path_error),
        Case("Wavelet neuron, db3", (16, 3, 512, 512), create_wavelet_layers, compute_band_error),
        Case("1-D, J=8, Q=12", (64, 65536), partial(create_1d_layers, J=8, Q=12)),
        create_2d_case((128, 3, 224, 224), 4),
        create_2d_case((64, 3, 96, 96), 2),
        create_2d_case((32, 3, 300, 452), 2),
        create_2d_case((4, 1, 1024, 1024), 4),
    ]
    if device == "cuda":
        return cases
    tiny_shapes = [(1, 8, 8), None, (1, 1024), (1, 8, 8, 8), (1, 8, 8), (1, 3, 8, 8)]
    return [case._replace(shape=shape) for case, shape in zip(cases, tiny_shapes, strict=False) if shape]


def compute_gradient(layer, x):
    x = x.detach().requires_grad_()
    outputs = tree_leaves(layer(x))
    torch.autograd.backward(outputs, [output.detach() for output in outputs])
    return x.grad


def time_first_call(step, layer, x):
    start = time.perf_counter()
    tree_leaves(step(layer, x))[0].sum().item()
    return time.perf_counter() - start


def time_in_graph(layer, x, device):
    """NaN for a layer that cannot be captured."""
    try:
        return seconds(capture_graph(partial(forward, layer, x), device), BUDGET_SECONDS)
    except RuntimeError as error:
        print(f"Capture failed: {str(error).splitlines()[0]}", file=sys.stderr)
        return float("nan")


def measure_case(case, device):
    x = torch.rand(case.shape, generator=torch.Generator().manual_seed(0)).to(device)
    layers, peer = case.create_layers(case.shape, device)
    steps = forward, compute_gradient
    peer_times = [best_split_seconds(peer, x, step, BUDGET_SECONDS) for step in steps]
    peer_times.append(time_in_graph(peer, x, device))
    expected = forward(peer, x)

    def print_layer_row(name, layer, times, *cells):
        time_cells = [f"{1e3 * own:.2f} ({other / own:.1f}×)" for own, other in zip(times, peer_times, strict=True)]
        megabytes = [f"{measure_peak_megabytes(partial(step, layer, x), device):,.0f}" for step in steps]
        print_row(case.name, "×".join(map(str, case.shape)), name, *time_cells, " / ".join(megabytes), *cells)

    print_layer_row("peer", peer, peer_times, "", "")
    for name, layer in layers.items():
        first_calls = " / ".join(f"{time_first_call(step, layer, x):.1f}" for step in steps)
        times = [seconds(partial(step, layer, x), BUDGET_SECONDS) for step in steps]
        times.append(time_in_graph(layer, x, device))
        print_layer_row(name, layer, times, first_calls, f"{case.compute_error(forward(layer, x), expected):.0e}")


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--cases", type=int, nargs="+", help="rows to run, from 0")
    arguments = parser.parse_args()
    print(describe_device(arguments.device))
    print("Times are in ms, with the speed-up over the peer. Pairs are forward / with backward.")
    columns = "Forward", "With backward", "Forward, in a CUDA graph", "Peak MB", "First call, s", "Error"
    print_header("Layer", "Input", "Backend", *columns)
    cases, failure_count = list_cases(arguments.device), 0
    for index in arguments.cases or range(len(cases)):
        try:
            measure_case(cases[index], arguments.device)
        except Exception:  # a missing peer or one failing layer must not lose the other rows
            traceback.print_exc()
            failure_count += 1
        torch.cuda.empty_cache()
    sys.exit(bool(failure_count))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty_cache:  # so that a first call includes compilation
        os.environ["TRITON_CACHE_DIR"] = empty_cache
        main()
