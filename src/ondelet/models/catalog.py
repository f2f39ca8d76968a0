"""Every model by name."""

from collections.abc import Callable
from functools import partial
from inspect import Parameter, signature
from typing import Any, NamedTuple

from torch import nn

from ondelet.errors import InputError, listing
from ondelet.models import compact, hybrids, wavelet_networks
from ondelet.models.pooled_scattering import scat_linear


class Entry(NamedTuple):
    build: Callable[..., nn.Module]
    usual_side: int
    sides: tuple[int, int]  # `train` resizes images to a mean side within these


_hybrid = partial(partial, hybrids.scat_resnet)
MODELS = {
    "scat-linear": Entry(scat_linear, 128, (16, 352)),
    "scat-cnn": Entry(compact.scat_cnn, 32, (16, 128)),
    "scat-fc": Entry(hybrids.scat_fc, 32, (16, 32)),
    "scat-sle": Entry(hybrids.SharedLocalEncoder, 224, (32, 224)),
    "scat-resnet10": Entry(_hybrid(J=3, stem=256, stem_bias=True, stages=[(256, 2, 1), (512, 2, 2)]), 224, (32, 224)),
    "scat-wrn": Entry(
        _hybrid(J=2, stem=1024, stages=[(1024, 2, 1), (2048, 2, 1)], dropout=0.2, pointwise=True), 32, (16, 32)
    ),
    "scat-wrn12-8": Entry(_hybrid(J=2, stem=128, stages=[(256, 2, 1), (512, 2, 1)]), 32, (16, 64)),
    "scat-wrn19-8": Entry(_hybrid(J=2, stem=256, stages=[(256, 4, 1), (512, 4, 2)], local_contrast=True), 96, (16, 96)),
    "multipath": Entry(wavelet_networks.multipath, 28, (16, 32)),
    "wavelet-cnn": Entry(wavelet_networks.wavelet_cnn, 32, (16, 64)),
    "plain-cnn": Entry(compact.plain_cnn, 32, (16, 128)),
    "wrn16-8": Entry(hybrids.wrn16_8, 32, (16, 64)),
    "resnet18": Entry(hybrids.resnet18, 224, (32, 224)),
}


def list_models() -> list[str]:
    """The names that `create_model` and `train` take.

    Examples:
        >>> list_models()[:2]
        ['scat-linear', 'scat-cnn']
    """
    return list(MODELS)


def find_model(name: str) -> Entry:
    if name not in MODELS:
        raise InputError(f"There is no model {name!r}; choose from {', '.join(MODELS)}.")
    return MODELS[name]


def create_model(
    name: str,
    num_classes: int = 10,
    in_channels: int = 3,
    image_size: int | tuple[int, int] | None = None,
    **options: Any,
) -> nn.Module:
    """Build an untrained model.

    Args:
        name: one of `list_models()`.
        num_classes: the number of outputs.
        in_channels: of the images.
        image_size: a side, or (height, width). The default is the size that the model was designed for.
        **options: the model's own, such as `width` (a multiplier) and `J`.

    Returns:
        A module that maps images, (N, in_channels, H, W), to class scores, (N, num_classes).

    Raises:
        InputError: for an unknown name or option, or a value that the model cannot take.

    Examples:
        >>> import torch
        >>> create_model("scat-cnn", 4, 1, 32, width=0.25)(torch.rand(2, 1, 32, 32)).shape
        torch.Size([2, 4])
    """
    entry = find_model(name)
    size = image_size or entry.usual_side
    height, width = (size, size) if isinstance(size, int) else size
    parameters = signature(entry.build).parameters
    known = list(parameters)[3:]
    if unknown := sorted(set(options) - set(known)):
        raise InputError(f"{name} has no option {listing(unknown)}; it has {', '.join(known)}.")
    for option, value in options.items():
        _check_option(option, value, parameters[option])
    if min(num_classes, in_channels, height, width) < 1:
        raise InputError(
            f"num_classes={num_classes}, in_channels={in_channels} and image_size={size} must all be positive."
        )
    return entry.build(num_classes, in_channels, (height, width), **options)


def _check_option(name: str, value: Any, parameter: Parameter) -> None:
    """Options come from the command line and from saved runs too."""
    kind = parameter.annotation
    if value == parameter.default or kind not in (bool, int, int | None, float):
        return
    is_right_type = isinstance(value, int | float if kind is float else kind)
    if not (is_right_type and (kind is bool or name == "dropout" or value > 0)):
        wanted = "true or false" if kind is bool else "a number above 0" if kind is float else "a whole number above 0"
        raise InputError(f"{name}={value!r} is not valid; use {wanted}.")
