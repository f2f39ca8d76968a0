"""Write a run as an ONNX or torch.export file that needs no ondelet, and check it against the run."""

import copy
import io
import json
import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.nn.functional import interpolate

from ondelet.data.samples import Sample
from ondelet.errors import InputError, format_cause, missing_extra
from ondelet.files import check_new_file, replacing
from ondelet.progress import progress
from ondelet.runs.inference import Outputs, decide
from ondelet.runs.run import Run
from ondelet.scattering.module import Scattering2D
from ondelet.scattering.ops import PLACEHOLDER
from ondelet.torch_defaults import with_torch_defaults

_TOLERANCE = 1e-3  # on a probability

_Advance = Callable[[float], None]  # takes the percentage just done
_Loaded = Callable[[Tensor], Tensor | tuple[Tensor, ...]]


class _Exported(nn.Module):
    """The whole of a run's prediction, from images of any size."""

    def __init__(self, run: Run, outputs: int, backend: str) -> None:
        super().__init__()
        self.model, self.familiarity = copy.deepcopy(run.model).cpu(), copy.deepcopy(run.familiarity)
        self.class_names, self.operating_point, self.outputs = run.class_names, run.operating_point, outputs
        self.size, self.input_size, self.crop = run.preprocessing.size, input_size(run), run.preprocessing.crop
        for module in self.modules():
            if isinstance(module, Scattering2D):
                module.backend = backend

    def forward(self, images: Tensor) -> Tensor | tuple[Tensor, ...]:
        if self.crop:
            images = _central_square(images, self.crop, self.input_size)
        resized = _resize(images, self.size)
        full_size = resized if self.input_size == self.size else _resize(images, self.input_size)
        novelty = self.familiarity(resized) if self.familiarity else torch.zeros_like(resized[:, 0, 0, 0])
        outputs = decide(self.model(resized, full_size), novelty, self.class_names, self.operating_point)
        return outputs[0] if self.outputs == 1 else tuple(outputs)


def _resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    return interpolate(images, size, mode="bicubic", antialias=True)


def _central_square(images: Tensor, share: float, cropped_size: tuple[int, int]) -> Tensor:
    """The crop of `Preprocessing`, as arithmetic on tensors. An image of `cropped_size` is taken to have had it."""
    sides = torch.stack([torch.scalar_tensor(side, dtype=torch.long) for side in images.shape[2:]])
    square = (sides.min().double() * torch.tensor(share, dtype=torch.float64)).round().long().clamp(min=1)
    is_cropped = (sides[0] == cropped_size[0]) & (sides[1] == cropped_size[1])
    lengths = torch.where(is_cropped, sides, square)
    starts = (sides - lengths) // 2
    for axis in (0, 1):
        length = lengths[axis].item()
        torch._check(length > 0)
        images = images.index_select(2 + axis, starts[axis] + torch.arange(length))
    return images


def input_size(run: Run) -> tuple[int, int]:
    """The largest size at which the run looks at an image."""
    full_size = run.model.full_size_features
    return run.preprocessing.size if full_size is None else full_size.image_size


@with_torch_defaults
def export(run: Run, out: str | os.PathLike[str], overwrite: bool = False, *, all_outputs: bool = False) -> float:
    """Write a run as a file that needs no ondelet, load it again, and compare it with the run.

    The file maps images of any size, (N, C, H, W) with white at 1, to class probabilities, (N, classes).
    [Export and features](export.md) lists its further outputs.

    Args:
        run: from `train` or `load`.
        out: a name that ends in .onnx, which needs the extra `onnx`, or in .pt2.
        overwrite: replace `out` if it exists.
        all_outputs: make a .pt2 file return (probabilities, decision, unfamiliar) for a run without `normal` too.

    Returns:
        The largest difference from the run's own probabilities, on trial images.

    Raises:
        InputError: if `out` exists or has another ending, if a backbone cannot be converted to ONNX, if that
            difference is over 0.001, or if `all_outputs` is set for a run of format 1.
    """
    file = Path(out)
    if file.suffix.lower() not in (".onnx", ".pt2"):
        raise InputError(f"Name the file .onnx (for ONNX) or .pt2 (for torch.export), not {file.name}.")
    check_new_file(file, overwrite)
    if all_outputs and run.familiarity is None:
        raise InputError("--all-outputs requires the unfamiliar test, which a run of format 1 lacks; train again.")
    is_onnx = file.suffix.lower() == ".onnx"
    write = _write_onnx if is_onnx else _write_program
    # ONNX outputs are requested by name, but extra outputs change a .pt2 program's return type to a tuple.
    has_decision = all_outputs or run.operating_point is not None or (is_onnx and run.familiarity is not None)
    description = {
        "class_names": run.class_names,
        "preprocessing": asdict(run.preprocessing) | {"size": input_size(run)},
    }
    with replacing(file) as draft, _quiet(), progress("Exporting", 100) as advance:
        exported = write(run, draft, has_decision, json.dumps(description), advance)
        differences = []
        for images in _trial_images(run):
            differences.append(_compare(exported, run, images))
            advance(5)
    return max(differences)


def _write_program(run: Run, file: Path, has_decision: bool, description: str, advance: _Advance) -> _Loaded:
    program = _trace(run, has_decision, backend="torch")
    advance(50)
    program.example_inputs = None  # they would be stored as a pickle
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # which names this computer's folders
    archive = io.BytesIO()  # PyTorch's C++ writer turns a failed write into an assertion, without its errno
    torch.export.save(program, archive, extra_files={"ondelet.json": description})
    file.write_bytes(archive.getvalue())
    advance(10)
    loaded = torch.export.load(file).module()
    advance(30)
    return loaded


def _write_onnx(run: Run, file: Path, has_decision: bool, description: str, advance: _Advance) -> _Loaded:
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise missing_extra("ONNX export", "onnx")
    if sum(parameter.nbytes for parameter in run.model.parameters()) > 1.9 * 2**30:
        raise InputError("This model is too large for one ONNX file; export it as .pt2.")
    import onnxruntime

    from ondelet.runs import onnx_file

    program = _trace(run, has_decision, PLACEHOLDER)
    advance(25)
    try:
        converted = onnx_file.convert(program, Outputs._fields if has_decision else Outputs._fields[:1])
    except torch.onnx.OnnxExporterError as error:  # a backbone can use an operator that the converter lacks
        cause = format_cause(_find_root_cause(error))
        raise InputError(f"PyTorch cannot convert {run.model_name} to ONNX ({cause}); export it as .pt2.") from None
    advance(45)
    onnx_file.save(converted, file, description)
    advance(15)
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    advance(5)
    return lambda images: torch.from_numpy(session.run(None, {"images": images.numpy()})[0])


def _find_root_cause(error: BaseException) -> BaseException:
    return error if error.__cause__ is None else _find_root_cause(error.__cause__)


def _trace(run: Run, has_decision: bool, backend: str) -> ExportedProgram:
    model = _Exported(run, len(Outputs._fields) if has_decision else 1, backend).eval().requires_grad_(False)
    example = torch.empty(2, run.preprocessing.channels, *(side + 1 for side in input_size(run)))
    any_length = torch.export.Dim.DYNAMIC
    return torch.export.export(model, (example,), dynamic_shapes=({0: any_length, 2: any_length, 3: any_length},))


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporters log and warn about their own workings, which a user can do nothing about."""
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)


def _trial_images(run: Run) -> Iterator[Tensor]:
    """Noise at several scales, over the training images' range: a batch to be enlarged, and one image to be reduced."""
    random, (low, high) = torch.Generator().manual_seed(0), run.preprocessing.value_range
    channels, (height, width) = run.preprocessing.channels, input_size(run)
    for count, size in (2, (height - 1, width * 3 // 4)), (1, (height * 5 // 4, width + 1)):
        noise = torch.zeros(count, channels, *size)
        for grid in ((2, 2), (8, 8), (32, 32), size):
            noise += interpolate(torch.rand(count, channels, *grid, generator=random), size, mode="bilinear") / 4
        yield low + (high - low) * noise


def _compare(exported: _Loaded, run: Run, images: Tensor) -> float:
    samples = [Sample(pixels, "a trial image") for pixels in images.movedim(1, -1).numpy()]
    expected, outputs = run.outputs(run.raw_scores(samples)).probabilities, exported(images)
    probabilities = outputs if isinstance(outputs, Tensor) else outputs[0]
    difference = float((probabilities - expected).abs().max())
    # Unfamiliar images, as these are, have their probabilities drawn towards even, and their errors with them.
    lead = float((expected.amax(1) - 1 / expected.shape[1]).max())
    if not difference < _TOLERANCE * min(1.0, max(2 * lead, 0.02)):
        raise InputError(
            f"The exported model differs from the run by {difference:.1e} in a probability, so it is not saved."
        )
    return difference
