"""Pictures of filters, coefficients and training. Each function returns a Matplotlib figure."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize, hsv_to_rgb
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ondelet.analysis import signal_plots
from ondelet.analysis.first_layer import Analysis
from ondelet.errors import InputError
from ondelet.scattering import filters
from ondelet.scattering.module import Scattering2D
from ondelet.scattering.paths import Path
from ondelet.scattering.signals.module import Scattering1D
from ondelet.wavelets.filters import high_pass
from ondelet.wavelets.neuron import WaveletNeuron

if TYPE_CHECKING:
    from ondelet import numpy as on_arrays

History = Sequence[Mapping[str, Any]]

_MOST_LABELS = 12  # of angles, along one axis


def plot_filter_bank(layer: "Scattering1D | Scattering2D | on_arrays.ScatteringNumPy") -> Figure:
    """The wavelets in space and in frequency, by scale and angle, and their Littlewood–Paley sum.

    For a 1-D transform: each order's wavelets and the low-pass, by frequency.

    Args:
        layer: A 1-D or 2-D transform of `ondelet.torch` or `ondelet.numpy`.

    Returns:
        The figure. In space, hue is the phase and saturation the modulus.

    Raises:
        TypeError: If `layer` is not a 1-D or 2-D transform.

    Examples:
        >>> from ondelet.numpy import Scattering2D
        >>> plot_filter_bank(Scattering2D(J=2, L=4)).axes[0].get_title()
        'Wavelets in space'
    """
    layer = _pytorch_layer(layer)
    if isinstance(layer, Scattering1D):
        return signal_plots.plot_filter_bank(layer)
    side = max(128, 16 * 2**layer.J)
    frequencies, bank = torch.arange(side) - side // 2, layer.wavelets().detach().cpu()
    by_scale = [filters.morlet_spectra(wavelets, (side, side), frequencies, frequencies) for wavelets in bank]
    spectra = torch.stack(by_scale).numpy()
    figure = Figure(figsize=(11.5, 4.8), layout="constrained")
    axes = figure.subplot_mosaic([["space", "sum"], ["frequency", "sum"]], width_ratios=[1.3, 1])

    reach = slice(side // 2 - 3 * 2**layer.J // 2, side // 2 + 3 * 2**layer.J // 2 + 1)
    space = np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(spectra, (2, 3))), (2, 3))[..., reach, reach]
    size = (abs(space) / abs(space).max((2, 3), keepdims=True)).clip(0, 1)
    colours = hsv_to_rgb(np.stack([np.angle(space) / (2 * np.pi) % 1, size, np.ones_like(size)], -1))
    _by_scale_and_angle(axes["space"], colours, layer, "Wavelets in space")
    _colour_bar(axes["space"], ScalarMappable(Normalize(0, 360), "hsv"), "phase, degrees", ticks=[0, 180, 360])
    tiles = _by_scale_and_angle(axes["frequency"], abs(spectra), layer, "In frequency")
    _colour_bar(axes["frequency"], tiles, "gain")

    low, energy = filters.lowpass_spectrum(layer.J, side)[frequencies].numpy(), (spectra**2).sum((0, 1))
    total = np.outer(low, low) ** 2 + (energy + np.roll(energy[::-1, ::-1], 1, (0, 1))) / 2
    first, last = -0.5 - 0.5 / side, 0.5 - 0.5 / side
    picture = axes["sum"].imshow(total, cmap="magma", vmin=0, extent=(first, last, last, first))
    axes["sum"].set(title="Littlewood–Paley sum", xlabel="cycles a pixel, across", ylabel="cycles a pixel, down")
    _colour_bar(axes["sum"], picture, "energy")
    return figure


def plot_coefficients(
    image: Tensor | ArrayLike, layer: "Scattering1D | Scattering2D | on_arrays.ScatteringNumPy"
) -> Figure:
    """An image beside its first-order maps and the disks of its mean coefficients.

    In a disk, fine scales lie outside and the angle is the wavelet's. The second disk cuts each
    first-order sector by j2 (outwards) and θ2 (round).

    For a 1-D transform: the signal above its first order by time and frequency, and its second order by time
    and rate of modulation. The axes are in seconds and Hz if the layer has a `sample_rate`.

    Args:
        image: (H, W), or a signal of (length,); a tensor or an array.
        layer: A 1-D or 2-D transform of `ondelet.torch` or `ondelet.numpy`, which gives maps in one array.

    Returns:
        The figure.

    Raises:
        TypeError: If `layer` is not a 1-D or 2-D transform.
        InputError: If `image` is not one plane or signal, or if `layer` gives a list or a global average.
    """
    layer = _pytorch_layer(layer)
    if isinstance(layer, Scattering1D):
        return signal_plots.plot_coefficients(_tensor(image), layer)
    plane = _plane(image)
    output = layer(plane)
    if not isinstance(output, Tensor) or output.ndim != 3:
        raise InputError("This plot shows maps; use a layer with out_type='array' and no global_average.")
    J, L, maps = layer.J, layer.L, output.numpy(force=True)
    figure = Figure(figsize=(11.5, 7), layout="constrained")
    halves = figure.add_gridspec(2, 1)
    top, bottom = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    axes, first_order = bottom.add_subplot(), maps[1 : 1 + J * L].reshape(J, L, *maps.shape[1:])
    _colour_bar(axes, _by_scale_and_angle(axes, first_order, layer, "First-order maps"), "coefficient")
    columns = 1 + max(path.order for path in layer.paths)
    _image(top.add_subplot(1, columns, 1), plane.numpy(force=True), "Image", cmap="gray")
    for order in range(1, columns):
        means = {path: maps[k].mean() for k, path in enumerate(layer.paths) if path.order == order}
        _disk(top.add_subplot(1, columns, 1 + order, projection="polar"), means, layer, f"Order {order}")
    return figure


def plot_wavelets(neurons: Sequence[WaveletNeuron], history: History = ()) -> Figure:
    """Learned filters and their frequency responses; with a run's history, also their angles' course.

    Args:
        neurons: The neurons whose filters are drawn.
        history: `run.training["history"]`, or the rows of a run's metrics.jsonl.

    Returns:
        The figure.
    """
    course = [row for row in history if "angles" in row]
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    taps, response, *rest = figure.subplots(1, 2 + bool(course))
    for neuron in neurons:
        low = neuron.low_pass().detach().cpu()
        (line,) = taps.plot(low, "o-")
        for each, style in ((low, "-"), (high_pass(low), ":")):
            response.plot(np.linspace(0, 1, 129), abs(np.fft.rfft(each.numpy(), 256)), style, color=line.get_color())
    taps.set(title="Low-pass filters", xlabel="tap")
    response.set(title="Response (dotted: high-pass)", xlabel="frequency / π")
    for axes in rest:
        axes.plot([row["epoch"] for row in course], [row["angles"] for row in course], linewidth=1)
        axes.set(title="Angles during training", xlabel="epoch", ylabel="radians")
    return figure


def plot_subbands(image: Tensor | ArrayLike, neuron: WaveletNeuron) -> Figure:
    """The four sub-bands of an image, each with its own colour bar.

    Args:
        image: (H, W), a tensor or an array.
        neuron: The neuron that splits it.

    Returns:
        The figure.

    Raises:
        InputError: If `image` is not one plane.
    """
    figure = Figure(figsize=(12, 2.8), layout="constrained")
    plane = _plane(image).to(next(neuron.parameters()))
    bands = neuron(plane[None, None])[0].float().numpy(force=True)
    names = "Approximation", "Horizontal", "Vertical", "Diagonal"
    for axes, band, name in zip(figure.subplots(1, 4), bands, names, strict=True):
        _colour_bar(axes, _image(axes, band, name, cmap="gray"), "")
    return figure


def plot_images(images: Mapping[str, Tensor | ArrayLike]) -> Figure:
    """Images side by side, all on the first one's scale.

    Args:
        images: Tensors or arrays, (H, W) or (C, H, W), by title. Three channels are RGB; others are averaged.

    Returns:
        The figure.

    Raises:
        InputError: If there is no image, or one has another number of axes.
    """
    tensors = [_tensor(image).cpu() for image in images.values()]
    if not tensors or any(image.ndim not in (2, 3) for image in tensors):
        raise InputError(f"Expected images of (H, W) or (C, H, W), not {[tuple(image.shape) for image in tensors]}.")
    figure = Figure(figsize=(2.2 * len(images), 2.5), layout="constrained")
    black, white = tensors[0].aminmax()
    for axes, title, image in zip(figure.subplots(1, len(images), squeeze=False)[0], images, tensors, strict=True):
        channels = ((image - black) / (white - black + 1e-30)).clamp(0, 1).reshape(-1, *image.shape[-2:])
        shown = channels.permute(1, 2, 0) if len(channels) == 3 else channels.mean(0)
        _image(axes, shown.numpy(), title, cmap="gray", vmin=0, vmax=1)
        axes.title.set(fontsize=10, parse_math=False)
    return figure


def plot_learning_curves(history: History) -> Figure:
    """Training loss and accuracy, by epoch.

    Args:
        history: `run.training["history"]`, or the rows of a run's metrics.jsonl.

    Returns:
        The figure.
    """
    figure = Figure(figsize=(8, 3), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        axes.plot([row["epoch"] for row in history], [row[name] for row in history])
        axes.set(xlabel="epoch", title=f"Training {name}")
    return figure


def plot_analysis(analysis: Analysis) -> Figure:
    """The first paper's Figures 3 and 4, and accuracy against sparsity.

    Args:
        analysis: What `ondelet.analysis.first_layer.analyze` returns.

    Returns:
        The figure.
    """
    spectrum, figure = analysis.spectrum, Figure(figsize=(12, 3.1), layout="constrained")
    histogram, first, second, *rest = figure.subplots(1, 3 + bool(analysis.accuracies))
    for name, values in (("order 1", spectrum.first), ("order 2", spectrum.second)):
        if values.numel():
            histogram.hist(values.abs().flatten(), 60, range=(0, 5), density=True, histtype="step", label=name)
    histogram.set(title="Amplitudes of the spectrum")
    frequencies = np.arange(len(spectrum.omega1)) - len(spectrum.omega1) // 2
    for name, each in (("trained", spectrum), ("untrained", analysis.untrained)):
        first.plot(frequencies, np.fft.fftshift(each.omega1 / each.omega1.sum()), "o-", label=name)
    first.set(title="Ω1, share of energy", xlabel="frequency along θ1", ylim=(0, None))
    energies = second.pcolormesh(frequencies, frequencies, np.fft.fftshift(spectrum.omega2), cmap="magma", vmin=0)
    _colour_bar(second, energies, "energy")
    second.set(title="Ω2", xlabel="frequency along θ2", ylabel="along θ1", aspect=1)
    for axes in rest:
        for basis in ("fourier", "plain"):
            rows = [row for row in analysis.accuracies if row["basis"] in ("none", basis)]
            axes.plot(
                [row["sparsity"] for row in rows], [row["accuracy"] for row in rows], "o-", label=f"{basis} basis"
            )
        axes.set(title="Accuracy after thresholding", xlabel="share of zeros")
    for axes in (histogram, first, *rest):
        axes.legend(frameon=False)
    return figure


def _pytorch_layer(layer: object) -> Scattering1D | Scattering2D:
    inner = getattr(layer, "layer", layer)
    if not isinstance(inner, Scattering1D | Scattering2D):
        raise TypeError(
            f"Expected a Scattering1D or Scattering2D of ondelet.torch or ondelet.numpy, not {type(layer)}."
        )
    return inner


def _tensor(image: Tensor | ArrayLike) -> Tensor:
    return image.detach().float() if isinstance(image, Tensor) else torch.from_numpy(np.array(image, np.float32))


def _plane(image: Tensor | ArrayLike) -> Tensor:
    plane = _tensor(image)
    if plane.ndim != 2:
        raise InputError(f"Expected one image of (H, W), not {tuple(plane.shape)}; take one channel, or their mean.")
    return plane


def _by_scale_and_angle(axes: Axes, pictures: NDArray[Any], layer: Scattering2D, title: str) -> AxesImage:
    """Draw (J, L, h, w, ...) as a table, with a row a scale and a column an angle."""
    J, L, height, width = pictures.shape[:4]
    tiles = axes.imshow(_tile(pictures), cmap="magma", extent=(-0.5, L - 0.5, J - 0.5, -0.5), aspect=height / width)
    columns = range(0, L, math.ceil(L / _MOST_LABELS))
    degrees = layer.wavelets()[..., 1].rad2deg().numpy(force=True)
    if np.allclose(degrees, degrees[0]):
        axes.set_xticks(columns, [f"{l}: {degrees[0, l]:.4g}°" for l in columns], fontsize=9)
    else:  # learned wavelets: each scale has angles of its own
        axes.set_xticks(columns)
    axes.set(title=title, xlabel="angle θ", ylabel="scale j", yticks=range(J), frame_on=False)
    axes.tick_params(length=0)
    return tiles


def _disk(axes: Any, means: Mapping[Path, float], layer: Scattering2D, title: str) -> None:
    J, L = layer.J, layer.L
    values = np.array(list(means.values())).clip(min=1e-12)
    scale = ScalarMappable(LogNorm(values.min(), values.max()), "magma")
    start, width, inner, depth = np.array([_sector(path.j, path.theta, J, L) for path in means]).T
    for half_turn in (0, np.pi):
        axes.bar(start + half_turn, depth, width, inner, color=scale.to_rgba(values), align="edge")
    axes.set(title=title, ylim=(0, J + 0.5), xlim=(0, 2 * np.pi), theta_offset=-np.pi / 2)
    axes.set_thetagrids([0, 45, 90, 270, 315], ["θ = 0°", "45°", "90°", "-90°", "-45°"], fontsize=9)
    backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0, "alpha": 0.8}
    for j in sorted({path.j[0] for path in means}):
        axes.text(np.pi, J - j, f"j1 = {j}", ha="center", va="center", fontsize=8, bbox=backing)
    axes.set_yticks([])
    axes.grid(False)
    _colour_bar(axes, scale, "mean coefficient", gap=0.18)


def _colour_bar(axes: Axes, scale: ScalarMappable, label: str, gap: float = 0.03, **style: Any) -> None:
    """Inset, so that it is as tall as the picture whatever room the layout leaves."""
    axes.figure.colorbar(scale, cax=axes.inset_axes((1 + gap, 0, 0.03, 1)), label=label, **style)


def _sector(scales: tuple[int, ...], angles: tuple[int, ...], J: int, L: int) -> tuple[float, float, float, float]:
    """Start angle, width, inner radius and depth."""
    start, width, inner = (int(L / 2 - 1) - angles[0] - 0.5) * np.pi / L, np.pi / L, J - scales[0] - 0.5
    if len(scales) == 1:
        return start, width, inner, 1
    depth = 1 / (J - 1 - scales[0])
    return start + width * (L - 1 - angles[1]) / L, width / L, inner + depth * (J - 1 - scales[1]), depth


def _tile(pictures: NDArray[Any]) -> NDArray[Any]:
    """(rows, columns, h, w, ...) as one picture with gaps."""
    gap = max(1, pictures.shape[2] // 24)
    padding = [(0, 0), (0, 0), (0, gap), (0, gap), (0, 0)][: pictures.ndim]
    framed = np.pad(pictures, padding, constant_values=np.nan if pictures.ndim == 4 else 0.9)
    return np.concatenate(np.concatenate(framed, 1), 1)[:-gap, :-gap]


def _image(axes: Axes, picture: NDArray[Any], title: str, **style: Any) -> AxesImage:
    axes.set_title(title)
    axes.set_axis_off()
    return axes.imshow(picture, **style)
