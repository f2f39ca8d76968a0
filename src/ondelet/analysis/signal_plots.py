"""Pictures of the 1-D transform, which `plots.plot_filter_bank` and `plots.plot_coefficients` draw."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ondelet.errors import InputError
from ondelet.scattering.signals import filters
from ondelet.scattering.signals.module import Scattering1D

_POINTS = 2000  # along a curve
_DYNAMIC_RANGE = 1e3  # of a colour scale


def plot_filter_bank(layer: Scattering1D) -> Figure:
    """Each order's wavelets and the low-pass, by frequency."""
    transform, rate = layer.transform, layer.sample_rate or 1.0
    size = 2 ** (max(layer.J, transform.window_scale) + 10)  # fine enough to draw the narrowest filter
    bins = np.unique(np.geomspace(16, size // 2, _POINTS).astype(np.int64))
    frequencies = bins / size * rate
    figure = Figure(figsize=(10, 2.6 * layer.max_order), layout="constrained")
    for order, axes in enumerate(figure.subplots(layer.max_order, squeeze=False)[:, 0], 1):
        for wavelet in transform.bank(order):
            axes.plot(frequencies, filters.spectrum(wavelet, bins, size), color="C0", linewidth=0.8)
        axes.plot(frequencies, filters.spectrum(transform.lowpass, bins, size), color="C1", label="low-pass")
        axes.set(title=f"Order {order}, Q = {layer.Q[order - 1]}", ylabel="gain", ylim=0, xscale="log", xmargin=0)
        axes.set_xlabel(f"frequency, {_unit(layer)}")
        axes.legend(frameon=False, loc="lower left")
    return figure


def plot_coefficients(signal: Tensor, layer: Scattering1D) -> Figure:
    """A signal above its first order by frequency, and its second order by rate of modulation."""
    if signal.ndim != 1:
        raise InputError(f"Expected one signal of (length,), not {tuple(signal.shape)}; take one channel, or the mean.")
    output = layer(signal)
    if not isinstance(output, Tensor):
        raise InputError("This plot shows averaged coefficients; use a layer with out_type='array'.")
    coefficients, paths, rate = output.numpy(force=True), layer.paths, layer.sample_rate or 1.0
    step = 2 ** layer.transform.output_level(paths[0]) / rate
    centres = layer.times(len(signal))
    time_edges = np.append(centres, centres[-1] + step) - step / 2

    orders = paths[-1].order
    figure = Figure(figsize=(10, 1.8 + 2.6 * orders), layout="constrained")
    waveform, *panels = figure.subplots(1 + orders, sharex=True, height_ratios=[1, *[2] * orders])
    waveform.plot(np.arange(len(signal)) / rate, signal.numpy(force=True), linewidth=0.5)
    waveform.set(title="Signal", ylabel="amplitude", xlim=(0, len(signal) / rate))
    titles = "Order 1", "Order 2, summed over the first wavelet"
    labels = "frequency", "modulation rate"
    for order, axes in enumerate(panels, 1):
        rows: dict[float, NDArray[np.floating]] = {}
        for path, row in zip(paths, coefficients, strict=True):
            if path.order == order:
                rows[path.frequency[-1]] = rows.get(path.frequency[-1], 0) + row
        _heat_map(axes, time_edges, list(rows), np.stack(list(rows.values())))
        axes.set(title=titles[order - 1], ylabel=f"{labels[order - 1]}, {_unit(layer)}")
    panels[-1].set_xlabel("time, s" if layer.sample_rate else "time, samples")
    return figure


def _heat_map(axes: Axes, time_edges: ArrayLike, frequencies: list[float], rows: NDArray[np.floating]) -> None:
    """`frequencies` fall. Each row reaches halfway to its neighbours, on a logarithmic axis."""
    octaves = np.log2(frequencies)
    edges = np.concatenate([[octaves[0] + 0.25], (octaves[:-1] + octaves[1:]) / 2, [octaves[-1] - 0.25]])
    peak = float(np.nanmax(rows, initial=0)) or 1.0
    floor = peak / _DYNAMIC_RANGE
    mesh = axes.pcolormesh(time_edges, 2**edges, rows.clip(min=floor), norm=LogNorm(floor, peak), cmap="magma")
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.figure.colorbar(mesh, ax=axes, label="coefficient", pad=0.01)


def _unit(layer: Scattering1D) -> str:
    return "Hz" if layer.sample_rate else "cycles a sample"
