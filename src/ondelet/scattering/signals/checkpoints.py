"""The record of a 1-D layer's normalization in a state dict. Weights are valid only for the scale they trained on."""

from typing import Any

import torch
from torch import Tensor

from ondelet.errors import InputError
from ondelet.scattering.signals.transform import AMPLITUDE, NORMALIZATIONS


class _Default(str):
    """Equal to its value, but not identical, so that an omitted argument can be told from an explicit one."""


DEFAULT_NORMALIZATION = _Default(AMPLITUDE)


class NormalizationError(InputError, RuntimeError):
    """Also a RuntimeError, as the other errors of `load_state_dict` are."""


def encode_normalization(normalization: str) -> Tensor:
    """A tensor, as safetensors stores nothing else."""
    return torch.tensor(NORMALIZATIONS.index(normalization), device="cpu")


def decode_normalization(record: Tensor) -> str:
    index = record.item()
    if index not in range(len(NORMALIZATIONS)):
        raise NormalizationError(f"The checkpoint's normalization record is {index}; expected 0 or 1.")
    return NORMALIZATIONS[int(index)]


def resolve_normalization(state_dict: dict[str, Any], prefix: str, explicit: str | None) -> dict[str, Any]:
    """Return `state_dict` with the record to load. `explicit` is the layer's argument, or None if that was omitted.

    Raises:
        NormalizationError: If neither states the normalization, or they disagree.
    """
    key = f"{prefix}_extra_state"
    layer_name = f"Scattering1D {prefix.removesuffix('.')!r}" if prefix else "Scattering1D"
    if key not in state_dict and explicit is None:
        raise NormalizationError(
            f"The checkpoint does not record the normalization of {layer_name}. Construct that layer with "
            "normalization='kymatio-0.3' if the weights were trained on Kymatio 0.3 or on an ondelet without this "
            "argument; with normalization='amplitude' if on Kymatio's main branch, or if they do not depend on it."
        )
    if explicit is None:
        return state_dict
    if key in state_dict and (recorded := decode_normalization(state_dict[key])) != explicit:
        raise NormalizationError(
            f"The checkpoint has normalization={recorded!r}, but {layer_name} was given normalization={explicit!r}; "
            "omit the argument to use the checkpoint's."
        )
    return state_dict | {key: encode_normalization(explicit)}
