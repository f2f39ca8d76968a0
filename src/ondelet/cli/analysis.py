"""The bodies of `ondelet analyze` and `ondelet reconstruct`."""

from dataclasses import replace
from pathlib import Path

from ondelet.analysis import first_layer, reconstruction
from ondelet.cli.output import print_json
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.readers import discover_images
from ondelet.data.readers.outputs import PNG_METADATA
from ondelet.data.scanning import scan_images
from ondelet.errors import InputError
from ondelet.files import check_new_file, replacing
from ondelet.runs.run import load
from ondelet.scattering.module import Scattering2D


def analyze(run: Path, data: str | None, out: Path | None, overwrite: bool, as_json: bool) -> None:
    _check_figure(out, overwrite)
    analysis = first_layer.analyze(load(run), data)
    if out:
        from ondelet.analysis.plots import plot_analysis

        with replacing(out) as draft:
            plot_analysis(analysis).savefig(draft, metadata=_get_metadata(out))
    summary = analysis.summary()
    if as_json:
        print_json(summary)
        return
    print("Energy at angular frequencies -1, 0 and 1:")
    for order, share in summary["low_frequency_share"].items():
        print(f"  {order} order: {share:.0%} (untrained: {summary['untrained_low_frequency_share'][order]:.0%})")
    if analysis.accuracies:
        print("Thresholded, without retraining:\n  basis    zeros   top-1   top-5")
    for row in analysis.accuracies:
        print(f"  {row['basis']:<8}{row['sparsity']:6.0%}{row['accuracy']:8.1%}{row['top5_accuracy']:8.1%}")


def reconstruct(
    file: Path,
    layers: list[Scattering2D],
    size: tuple[int, int] | None,
    steps: int,
    out: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    _check_figure(out, overwrite)
    samples, info = scan_images(discover_images(file).samples[:1])
    preprocessing = Preprocessing.choose(info, 1, 128, 1)
    height, width = size or preprocessing.size
    for layer in layers:
        layer.transform.check_size(height, width)
    image = replace(preprocessing, size=(height, width)).load(samples)[0]
    peak = 1.0 if preprocessing.types == ("8-bit",) else float(image.max() - image.min()) or 1.0
    coefficients = [layer(image) for layer in layers]
    rows, pictures = [], {"Original": image}
    for layer, target in zip(layers, coefficients, strict=True):
        found = reconstruction.reconstruct(target, layer, (height, width), steps)
        rows.append({"J": layer.J, "max_order": layer.max_order, "psnr": reconstruction.psnr(found, image, peak)})
        title = "J={J}, order {max_order}: {psnr:.1f} dB".format(**rows[-1])
        pictures[title] = found
        if not as_json:
            print(title, flush=True)
    if as_json:
        print_json(rows)
    if out:
        from ondelet.analysis.plots import plot_images

        with replacing(out) as draft:
            plot_images(pictures).savefig(draft, metadata=_get_metadata(out))


def _check_figure(out: Path | None, overwrite: bool) -> None:
    if out:
        if out.suffix.lower() not in (".png", ".jpg", ".svg", ".pdf"):
            raise InputError(f"Name the figure .png, .jpg, .svg or .pdf, not {out.name}.")
        check_new_file(out, overwrite)


def _get_metadata(figure_path: Path) -> dict[str, str] | None:
    """Marks a PNG as ondelet's output, so that it is never read as data."""
    return dict(PNG_METADATA) if figure_path.suffix.lower() == ".png" else None
