"""Everything that an interrupted run needs to go on, in one safetensors file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from ondelet.data.augmentation import Augmentation
from ondelet.errors import InputError
from ondelet.files import replacing
from ondelet.runs.folder import DRAFTS


@dataclass
class Position:
    """How far training has come."""

    step: int = 0
    done: float = 0.0  # share of the schedule
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


def save_checkpoint(
    file: Path, identity: dict[str, Any], position: Position, tensors: dict[str, dict[str, Tensor]]
) -> None:
    flat: dict[str, Tensor] = {}
    for part, values in tensors.items():
        flat |= {f"{part}/{name}": value.detach().cpu().contiguous() for name, value in values.items()}
    metadata = {"identity": json.dumps(identity), "position": json.dumps(asdict(position))}
    with replacing(file, file.parent / DRAFTS) as draft:
        draft.write_bytes(safetensors.torch.save(flat, metadata))


def load_checkpoint(file: Path, identity: dict[str, Any]) -> tuple[Position, dict[str, dict[str, Tensor]]]:
    tensors: dict[str, dict[str, Tensor]] = {}
    with _opened(file) as stored:
        saved, position = (json.loads(stored.metadata()[key]) for key in ("identity", "position"))
        for key in stored.keys():  # noqa: SIM118
            part, name = key.split("/")
            tensors.setdefault(part, {})[name] = stored.get_tensor(key).clone()
    require_same_settings(saved, identity, file.parent)
    return Position(**position), tensors


def saved_augmentation(file: Path) -> Augmentation:
    with _opened(file) as stored:
        return Augmentation.from_json(json.loads(stored.metadata()["identity"])["schedule"]["augmentation"])


def saved_options(file: Path) -> dict[str, Any]:
    with _opened(file) as stored:
        return dict(json.loads(stored.metadata()["identity"])["model"]["options"])


def has_saved_split(file: Path) -> bool:
    with _opened(file) as stored:
        return "split" in json.loads(stored.metadata()["identity"])


def require_same_settings(saved: dict[str, Any], wanted: dict[str, Any], folder: Path) -> None:
    if changed := [key for key, value in json.loads(json.dumps(wanted)).items() if saved.get(key) != value]:
        raise InputError(
            f"Cannot resume: the {' and '.join(changed)} changed since {folder} began. Repeat its command exactly."
        )


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(file, "pt") as stored:
            yield stored
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged ({error}); remove it to start again.") from None
