"""Find a pretrained network's description and weights, on the model hub or in a folder. No code is fetched or run."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from safetensors import SafetensorError
from torch import nn

from ondelet.errors import InputError, format_cause, missing_extra

_ALIASES = {"dinov2": "vit_small_patch14_dinov2.lvd142m"}
_WEIGHTS, _CONFIG = "model.safetensors", "config.json"
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class HubUnavailableError(InputError):
    """The model hub cannot be reached, or does not serve a file."""


@dataclass(frozen=True)
class Pretrained:
    label: str  # for users
    architecture: str  # in timm
    arguments: dict[str, Any]
    config: dict[str, Any]  # timm's pretrained_cfg
    weights: Path

    @property
    def mean_and_std(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return self.config.get("mean", _IMAGENET_MEAN), self.config.get("std", _IMAGENET_STD)

    def load(self, **arguments: Any) -> nn.Module:
        """timm adapts the weights to `arguments`, such as another `img_size`."""
        overlay = {
            "file": os.fspath(self.weights),
            "custom_load": False,
            "num_classes": self.config.get("num_classes", 0),
        }
        try:
            return build_network(self.architecture, self.arguments | arguments, overlay)
        except (RuntimeError, OSError, KeyError, SafetensorError) as error:
            cause = format_cause(error)
            raise InputError(f"{self.weights} does not hold the weights of {self.architecture}: {cause}") from None


def find_pretrained(name: str | os.PathLike[str]) -> Pretrained:
    """`name` is "dinov2", a name in timm or on the hub, or a folder as timm saves one. Downloads what is not cached."""
    timm, text = _import_timm(), os.fspath(name)
    if text not in _ALIASES and Path(text).is_dir():
        return _from_folder(Path(text).resolve().name, Path(text) / _CONFIG, Path(text) / _WEIGHTS)
    full_name = _ALIASES.get(text, text).removeprefix("hf-hub:").removeprefix("hf_hub:")
    if "/" in full_name and not full_name.startswith((".", "/")) and full_name.count("/") == 1:
        return _from_folder(full_name, _download(full_name, _CONFIG), _download(full_name, _WEIGHTS))
    try:
        config = timm.models.get_pretrained_cfg(full_name) if timm.is_model(full_name) else None
    except RuntimeError:  # an unknown tag
        config = None
    if config is None or not config.hf_hub_id:
        raise InputError(
            f"--backbone {text} is not dinov2, a folder, or a name that timm has pretrained weights for; "
            "timm.list_models(pretrained=True) lists those."
        )
    weights = _download(config.hf_hub_id, _WEIGHTS)
    return Pretrained(text, full_name.partition(".")[0], {}, config.to_dict(), weights)


def build_network(architecture: str, arguments: dict[str, Any], weights: dict[str, Any] | None = None) -> nn.Module:
    """Without its classifier. The name and arguments may come from a saved run, so they cannot point anywhere."""
    timm = _import_timm()
    if not architecture.replace("_", "").isalnum() or not timm.is_model(architecture):
        raise InputError(f"This version of timm has no network {architecture!r}; upgrade timm.")
    if pointing := [name for name in arguments if any(word in name for word in ("pretrained", "checkpoint", "cache"))]:
        raise InputError(f"A backbone cannot have the argument {pointing[0]!r}.")
    build = timm.models.model_entrypoint(architecture)
    network: nn.Module = build(weights is not None, pretrained_cfg_overlay=weights, **arguments | {"num_classes": 0})
    return network.eval().requires_grad_(False)


def _from_folder(label: str, config_file: Path, weights: Path) -> Pretrained:
    if not (config_file.is_file() and weights.is_file()):
        raise InputError(
            f"{config_file.parent} needs {_CONFIG} and {_WEIGHTS}, as timm.models.save_for_hf writes them. "
            "Other kinds of weights file can run code, and are not loaded."
        )
    try:
        fields = json.loads(config_file.read_bytes())
        config = fields.get("pretrained_cfg", fields) | {"num_classes": fields.get("num_classes", 0)}
        return Pretrained(label, fields["architecture"], fields.get("model_args", {}), config, weights)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{config_file} does not describe a timm model: it names no architecture.") from None


def _download(repository: str, file: str) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, file)
    if isinstance(cached, str):
        return Path(cached)
    with _suppress_hub_warnings():
        _check_hub_has_file(repository, file)
        try:
            return Path(hf_hub_download(repository, file))
        except Exception as error:  # the Xet client reports a full disk as a RuntimeError
            raise InputError(
                f"Cannot download {file} of {repository} into {constants.HF_HUB_CACHE} (set HF_HOME to use another "
                f"directory): {format_cause(error)}"
            ) from None


def _check_hub_has_file(repository: str, file: str) -> None:
    """Without a network this fails at once, where a download would retry for minutes."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError

    try:
        get_hf_file_metadata(hf_hub_url(repository, file))
    except HFValidationError:
        raise InputError(f"--backbone {repository} is not a directory or a valid name on the model hub.") from None
    except HfHubHTTPError as error:
        status_code = error.response.status_code
        raise HubUnavailableError(f"The model hub does not give {file} of {repository} (HTTP {status_code}).") from None
    except Exception as error:  # each layer under the hub's client has its own error for a missing network
        raise HubUnavailableError(
            f"Cannot reach the model hub to download {repository} ({format_cause(error)}). Connect once, or copy its "
            f"{_CONFIG} and {_WEIGHTS} into a directory, and pass that as --backbone."
        ) from None


@contextmanager
def _suppress_hub_warnings() -> Iterator[None]:
    """The client logs each connection attempt, and warns of low disk space before it raises."""
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    finally:
        logger.setLevel(level)


def _import_timm() -> ModuleType:
    try:
        import timm
    except ImportError:
        raise missing_extra("A pretrained backbone", "pretrained") from None
    return timm
