"""Scores as text or JSON, on standard output."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ondelet.errors import counted, listing
from ondelet.evaluation.advice import (
    describe_confidence,
    describe_promise,
    describe_target,
    describe_unusable,
    has_distinct_group_score,
)
from ondelet.progress import notice, printable

if TYPE_CHECKING:
    from ondelet.runs.run import Run

_WEAKEST = 3
_POOR = 0.9  # balanced accuracy


def is_main_process() -> bool:
    """Under torchrun, only the first process prints."""
    return os.environ.get("RANK", "0") == "0"


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


def print_trained(run: "Run", out: Path | None, as_json: bool, suggest_backbone: bool = False) -> None:
    images, seconds = run.training["images"], run.training["seconds"]
    if as_json:
        scores = run.scores or {"accuracy": None, "balanced_accuracy": None, "n": 0}
        print_json(scores | {"model": run.model_name, "trained_on": images, "run": out and str(out)})
        return
    print_verdict(run.scores)
    _say(f"Trained {run.model_name} on {images:,} images of {len(run.class_names):,} classes in {seconds:.0f} s.")
    if run.scores:
        print_scores(run.scores, run)
    else:
        _say("No score can be measured: that takes two images of a class that are not retakes or in one group.")
    if suggest_backbone and run.scores and run.scores["balanced_accuracy"] < _POOR:
        _say("A pretrained network often does better: try --backbone dinov2, with the extra 'pretrained'.")
    if out:
        _say(f"Saved the run in {out}. Its report: {out / 'report.html'}")


def print_new_threshold(run: "Run", directory: Path, as_json: bool) -> None:
    assert run.scores is not None
    reminder = "Existing exports keep the old threshold: write them again with `ondelet export`."
    if as_json:
        print_json(run.scores)
        notice(reminder)
        return
    print_verdict(run.scores)
    print_scores(run.scores, run)
    _say(f"Saved the threshold, the scores and the report in {directory}. {reminder}")


def print_verdict(scores: dict[str, Any] | None) -> None:
    """The first line of the output, if the pass/fail check is unusable."""
    if scores and (verdict := describe_unusable(scores.get("detection"))):
        _say(verdict)


def print_scores(scores: dict[str, Any], run: "Run") -> None:
    if scores["n"]:
        _print_headline(scores)
        _print_components(scores["halves"], retained={member.label for member in run.model.members})
        _print_operating_point(scores["detection"])
        if has_distinct_group_score(scores):
            _print_per_group(scores["per_group"], scores["groups"])
        _print_caveats(scores)
        _print_weakest(scores["classes"])
    else:
        _say("No score can be measured: none of these images is of a class that the run knows.")
    for row in scores["unknown_classes"]:
        flagged = "" if row["unfamiliar"] is None else f"{row['unfamiliar']:,} unfamiliar; "
        answers = listing([f"{name} ({counted(count, 'image')})" for name, count in row["taken_for"].items()], 3)
        _say(f"Unknown class {row['class']}, not scored: {counted(row['n'], 'image')}; {flagged}taken for {answers}.")


def _print_headline(scores: dict[str, Any]) -> None:
    from ondelet.data.splits import Protocol

    groups = f" in {scores['groups']:,} independent groups" if scores["groups"] < scores["n"] else ""
    _say(f"Measured {Protocol(scores['measured_on']).phrase} ({counted(scores['n'], 'image')}{groups}):")
    if detection := scores["detection"]:
        _print_detection_rates(detection, "image")
        if detection["auc"] is not None:
            low, high = detection["auc_interval"]
            _say(f"  {'AUC':<18}{detection['auc']:6.3f}   (95% interval {low:.3f} to {high:.3f}; guessing: 0.500)")
    for name, baseline in (("accuracy", "always the commonest class"), ("balanced_accuracy", "guessing")):
        _print_rate(name.replace("_", " "), scores, name, f"; {baseline}: {scores[f'{name}_baseline']:.1%}")


def _print_detection_rates(detection: dict[str, Any], unit: str) -> None:
    _print_rate("defects caught", detection, "sensitivity", f"; of {counted(detection['defects'], unit)}")
    _print_rate("good parts passed", detection, "specificity", f"; of {counted(detection['good'], unit)}")


def _print_components(components: dict[str, dict[str, float | None]], retained: set[str]) -> None:
    titles = {"sensitivity": "caught", "specificity": "passed", "accuracy": "accuracy", "balanced_accuracy": "balanced"}
    for name, metrics in components.items():
        figures = [f"{title} {metrics[field]:.1%}" for field, title in titles.items() if metrics.get(field) is not None]
        rule = ", with its own threshold" if "sensitivity" in metrics else ""
        fate = "" if name in retained else "; it adds nothing, and is dropped"
        _say(f"  {name} alone{rule}: {', '.join(figures)}{fate}")


def _print_operating_point(detection: dict[str, Any] | None) -> None:
    if detection is None:
        return
    _say(
        f"An image passes if it is familiar and p({detection['normal']}) is above {detection['threshold']:.4g}, "
        f"a threshold set {describe_target(detection)}."
    )
    if warning := describe_promise(detection):
        _say(warning)


def _print_per_group(per_group: dict[str, Any], independent_count: int) -> None:
    if detection := per_group["detection"]:
        _say(f"Per group ({counted(per_group['n'], 'group')}), which passes only if all its images do:")
        _print_detection_rates(detection, "group")
    if per_group["accuracy"] is not None:
        voted = counted(per_group["n"] - per_group["mixed"], "group")
        mixed = f", without {per_group['mixed']:,} that have several labels" if per_group["mixed"] else ""
        _say(f"Per group, by its images' majority vote ({voted}{mixed}):")
        _print_rate("accuracy", per_group, "accuracy")
        _print_rate("balanced accuracy", per_group, "balanced_accuracy")
    elif not detection:
        _say(f"Per group, the mean share of images that are right is {per_group['mean_image_accuracy']:.1%}.")
    if per_group["n"] > independent_count:
        _say(f"  Retakes link some of these {per_group['n']:,} groups, which leaves {independent_count:,} independent.")


def _print_caveats(scores: dict[str, Any]) -> None:
    if scores["left_out"]:
        _say(f"Left out {counted(scores['left_out'], 'image')}: training images, their retakes or their groups.")
    inclusive = scores["with_retakes"]
    if inclusive["n"] > scores["n"]:
        _say(
            f"With the retakes, as published figures have them ({inclusive['n']:,} images): "
            f"accuracy {inclusive['accuracy']:.1%}, balanced {inclusive['balanced_accuracy']:.1%}."
        )
    if scores["unscored_classes"]:
        _say(f"Classes without held-out images, not scored: {listing(scores['unscored_classes'])}.")
    if scores["unfamiliar"] is not None:
        _say(f"Unfamiliar: {scores['unfamiliar']:,} of {counted(scores['n'], 'image')}.")
    if warning := describe_confidence(scores):
        _say(f"Warning: {warning}")


def _print_weakest(classes: list[dict[str, Any]]) -> None:
    weakest = [row for row in classes[:_WEAKEST] if row["most_taken_for"] is not None]
    _say("Weakest classes:" if weakest else "Weakest classes: none; every image was right.")
    for row in weakest:
        result = f"{row['accuracy']:.1%} of {counted(row['n'], 'image')}"
        _say(f"  {row['class']}: {result}, most often taken for {row['most_taken_for']}")


def _print_rate(title: str, fields: dict[str, Any], name: str, remark: str = "") -> None:
    if fields[name] is None:
        return
    low, high = fields[f"{name}_interval"]
    _say(f"  {title:<18}{fields[name]:6.1%}   (95% interval {low:.1%} to {high:.1%}{remark})")


def _say(text: str) -> None:
    print(printable(text))
