"""A paragraph that a paper's methods section can start from."""

from typing import Any

from ondelet import __version__
from ondelet.data.splits import Protocol
from ondelet.errors import listing
from ondelet.evaluation.advice import describe_interval_method, describe_operating_point
from ondelet.evaluation.metrics import Evaluation
from ondelet.runs.run import Run

_LINEAR_MODELS = {
    "scat-linear": "a linear classifier on wavelet scattering coefficients",
    "full-resolution": "a linear classifier on the peaks of wavelet responses at full resolution",
    "backbone": "a linear classifier on the frozen features of a pretrained {architecture}",
}


def describe_methods(run: Run, evaluation: Evaluation, scores: dict[str, Any]) -> str:
    training, (height, width) = run.training, run.preprocessing.size
    models = []
    for member in run.model.members:
        models.append(_LINEAR_MODELS.get(member.name, f"the network {member.name}").format_map(member.options))
    class_counts = zip(run.class_names, training.get("class_counts", []), strict=False)
    counts = [f"{count:,} of class “{name}”" for name, count in class_counts]
    source = f" from {training['data']}" if "data" in training else ""
    sentences = [
        f"Images were classified with ondelet {__version__} (seed {training.get('seed', 0)}), "
        f"using {' blended with '.join(models)}, at an input size of {height}×{width} pixels.",
        f"The model was trained on {training.get('images', 0):,} images{source}"
        + (f" ({listing(counts, 12)})." if counts else "."),
    ]
    if evaluation.measured_on is Protocol.CROSS_VALIDATION:
        sentences.append("Features, penalties and calibration were chosen again inside every cross-validation fold.")
    else:
        sentences.append("Features, penalties and calibration were chosen on training images only.")
    low, high = scores["balanced_accuracy_interval"]
    sentences += [
        *_describe_split(run, evaluation),
        f"Measured {evaluation.measured_on.phrase} ({scores['n']:,} images in {scores['groups']:,} groups), "
        f"balanced accuracy was {scores['balanced_accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}; "
        f"{describe_interval_method(evaluation.folds is not None)}).",
    ]
    if point := run.operating_point:
        sentences.append(describe_operating_point(point))
    return " ".join(sentences)


def _describe_split(run: Run, evaluation: Evaluation) -> list[str]:
    split = run.training.get("split", {})  # absent from recipes and from formats 1 and 2, whose splits were random
    subject = "Near-duplicate images" if run.training_images.signatures else "Identical images"
    if split.get("inferred_groups"):
        subject += " and images of one group, inferred from the file names and confirmed by image similarity,"
    elif split.get("named_groups") or any(sample.group for sample in evaluation.samples):
        subject += " and images of one named group"
    sentences = [f"{subject} were kept on one side of every split."]
    if "method" in split:
        sentences.append(f"Training used {split['method']}.")
    return sentences
