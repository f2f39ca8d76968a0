"""A run as files, and back. Earlier format versions are migrated as they are read."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors.torch
import torch
from torch import Tensor, nn

from ondelet import __version__
from ondelet.data.preprocessing import Preprocessing
from ondelet.errors import InputError, MissingExtraError
from ondelet.evaluation.thresholds import OperatingPoint
from ondelet.features.locator import FlawLocator
from ondelet.features.source import source_types
from ondelet.models.catalog import create_model
from ondelet.models.ensemble import Ensemble, Member
from ondelet.models.familiarity import Familiarity
from ondelet.models.linear import LinearClassifier
from ondelet.runs import folder as run_folder
from ondelet.runs.manifest import check_manifest, check_version
from ondelet.runs.provenance import TrainingImages
from ondelet.runs.raw_scores import HeldOutScores

if TYPE_CHECKING:
    from ondelet.runs.run import Run

FORMAT_VERSION = 3


def run_files(run: "Run") -> dict[str, bytes]:
    tensors = run.model.state_dict() | run.training_images.to_tensors()
    for name, part in {"familiarity": run.familiarity, "locator": run.locator}.items():
        tensors |= part.state_dict(prefix=f"{name}.") if part else {}
    tensors |= run.held_out.to_tensors() if run.held_out else {}
    weights = safetensors.torch.save({name: value.cpu().contiguous() for name, value in tensors.items()})
    signatures = run.training_images.signatures
    manifest = {
        "format_version": FORMAT_VERSION,
        "ondelet_version": __version__,
        "models": [asdict(member) for member in run.model.members],
        "weights": _weights_name(weights),
        "files": list(run.attachments),
        "class_names": run.class_names,
        "preprocessing": asdict(run.preprocessing),
        "retake_side": signatures and signatures.side,
        "familiarity": run.familiarity and run.familiarity.settings,
        "locator": run.locator and {"levels": run.locator.levels},
        "decision": run.operating_point and asdict(run.operating_point),
        "held_out": run.held_out and run.held_out.list_components(),
        "training": run.training,
        "scores": run.scores,
    }
    text = json.dumps(manifest, indent=1)
    return {_weights_name(weights): weights, **run.attachments, run_folder.MANIFEST: text.encode()}


def require_run(folder: Path) -> Path:
    """The path of the run's manifest. Raises `InputError` if `folder` holds no finished run."""
    run_folder.recover(folder)
    file = run_folder.locate(folder, run_folder.MANIFEST)
    if not file.is_file():
        if (folder / run_folder.CHECKPOINT).exists():
            raise InputError(f"{folder} is unfinished; repeat its train command with --resume.")
        fault = f"is not a run: it has no {run_folder.MANIFEST}" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {fault}.")
    return file


def read_run(folder: Path) -> dict[str, Any]:
    """The fields of a `Run`."""
    file = require_run(folder)
    try:
        manifest = json.loads(file.read_bytes())
        check_version(manifest)
        if manifest["format_version"] <= FORMAT_VERSION:
            manifest = _migrate(manifest, folder)
            check_manifest(manifest)
            return _restore(folder, manifest)
    except MissingExtraError:
        raise
    except (ValueError, KeyError, TypeError, RuntimeError, FileNotFoundError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).splitlines()[0]
        raise InputError(f"The run in {folder} is damaged: {cause}") from None
    raise InputError(
        f"{folder} has format version {manifest['format_version']}, from a newer ondelet; "
        f"this one reads up to {FORMAT_VERSION}. Upgrade ondelet."
    )


def _migrate(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    if manifest["format_version"] == 1:
        files = [name for name in (run_folder.REPORT, run_folder.METRICS) if (folder / name).is_file()]
        manifest = manifest | {"files": files} | dict.fromkeys(["retake_side", "familiarity", "locator", "decision"])
    if manifest["format_version"] <= 2:
        decision = manifest["decision"] and manifest["decision"] | {"max_false_alarm_rate": None}
        preprocessing = {"min_peak": None} | manifest["preprocessing"]
        manifest = manifest | {"decision": decision, "held_out": None, "preprocessing": preprocessing}
    return manifest


def _restore(folder: Path, manifest: dict[str, Any]) -> dict[str, Any]:
    name = Path(manifest["weights"]).name
    weights = run_folder.locate(folder, name).read_bytes()
    if _weights_name(weights) != name:
        raise ValueError(f"{name} does not match the checksum in its name")
    tensors = safetensors.torch.load(weights)
    training_images = TrainingImages.pop_tensors(tensors, manifest["retake_side"])
    preprocessing = Preprocessing(**_with_tuples(manifest["preprocessing"]))
    classes, familiarity, locator = len(manifest["class_names"]), None, None
    if settings := manifest["familiarity"]:
        familiarity = Familiarity(preprocessing.channels, preprocessing.size, **settings)
        _pop_state(familiarity, "familiarity", tensors)
    if settings := manifest["locator"]:
        locator = FlawLocator(preprocessing, classes, **settings)
        _pop_state(locator, "locator", tensors)
    decision = manifest["decision"]
    if decision and decision["normal"] not in manifest["class_names"]:
        raise ValueError("in run.json, decision.normal is not a class")
    held_out = manifest["held_out"] and HeldOutScores.pop_tensors(tensors, manifest["held_out"], classes)
    members = [Member(**_with_tuples(member)) for member in manifest["models"]]
    with torch.random.fork_rng([]):  # loading a run leaves the caller's random numbers alone
        models = [_build(member, classes, preprocessing.channels) for member in members]
    model = Ensemble(preprocessing.size, members, models).eval()
    model.load_state_dict(tensors)
    return {
        "model": model,
        "class_names": manifest["class_names"],
        "preprocessing": preprocessing,
        "training_images": training_images,
        "training": manifest["training"],
        "scores": manifest["scores"],
        "familiarity": familiarity,
        "locator": locator,
        "operating_point": decision and OperatingPoint(**decision),
        "held_out": held_out,
        "attachments": run_folder.read_attachments(folder, manifest["files"]),
    }


def _build(member: Member, classes: int, channels: int) -> nn.Module:
    if source := source_types().get(member.name):
        return LinearClassifier(source(channels, member.image_size, **member.options), classes)
    return create_model(member.name, classes, channels, member.image_size, **member.options)


def _pop_state(module: nn.Module, prefix: str, tensors: dict[str, Tensor]) -> None:
    module.eval().load_state_dict({name: tensors.pop(f"{prefix}.{name}") for name in module.state_dict()})


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}


def _weights_name(content: bytes) -> str:
    return f"weights-{hashlib.sha256(content).hexdigest()[:16]}.safetensors"
