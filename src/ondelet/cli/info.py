"""What `ondelet info` says."""

import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import torch

from ondelet import __version__
from ondelet.features.source import FeatureSource
from ondelet.models.catalog import list_models
from ondelet.native.compiler import host_compiler
from ondelet.runs.format import FORMAT_VERSION
from ondelet.runs.run import Run
from ondelet.scattering.backends.selection import choose_backend


def describe_installation() -> dict[str, Any]:
    compiler = host_compiler()
    facts: dict[str, Any] = {"ondelet": __version__} | {name: version(name) for name in ("torch", "llvmlite")}
    facts |= {"python": platform.python_version(), "threads": torch.get_num_threads()}
    facts |= {"cpu": f"{compiler.cpu}, {compiler.lanes} floats a vector", "kernel_cache": str(compiler.folder)}
    facts["gpu"] = torch.cuda.get_device_name() if torch.cuda.is_available() else "none"
    for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
        facts[f"{device}_backend"] = "{} ({})".format(*choose_backend("auto", torch.device(device), torch.float32))
    return facts | {"run_format": FORMAT_VERSION, "models": list_models()}


def describe_run(run: Run) -> dict[str, Any]:
    (height, width), channels = run.preprocessing.size, run.preprocessing.channels
    facts: dict[str, Any] = {
        "model": run.model_name,
        "classes": run.class_names,
        "input": f"{channels}×{height}×{width}",
    }
    for source in run.model.modules():
        if isinstance(source, FeatureSource):
            facts.setdefault("features", []).extend(f"({source.describe(block)})" for block in source.blocks)
    if point := run.operating_point:
        facts |= {name: value for name, value in asdict(point).items() if value is not None}
    if run.scores:
        facts |= {name: run.scores[name] for name in ("accuracy", "balanced_accuracy", "measured_on")}
    return facts | {"training_images": run.training.get("images")}
