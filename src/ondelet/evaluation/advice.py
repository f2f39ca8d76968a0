"""Sentences on what a set of scores cannot be trusted for. The console and the report share them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ondelet.evaluation.thresholds import OperatingPoint

_CONFIDENCE_GAP = 0.05
_MANY_UNFAMILIAR = 0.1
_LARGE_SHORTFALL = 0.1  # of an interval's lower limit, below the target rate
_MAX_GROUPS_PER_IMAGE = 0.9
_CLEAR_AUC = 0.9


def describe_confidence(scores: dict[str, Any]) -> str | None:
    """A warning, if confidence and accuracy part by more than chance explains, or many images are unfamiliar."""
    sentences = []
    low, high = scores["accuracy_interval"]
    confidence, accuracy = scores["mean_confidence"], scores["accuracy"]
    if not low <= confidence <= high and abs(confidence - accuracy) > _CONFIDENCE_GAP:
        sentences.append(
            f"The mean confidence is {confidence:.0%}, but {accuracy:.0%} are right: do not go by it here."
        )
    if (scores["unfamiliar"] or 0) > max(2, _MANY_UNFAMILIAR * scores["n"]):
        sentences.append(
            "So many unfamiliar images mean that the imaging conditions vary; add training images of each condition."
            if scores["folds"]
            else "So many unfamiliar images mean that they were taken in another way; train on some of them."
        )
    return " ".join(sentences) or None


def has_distinct_group_score(scores: dict[str, Any]) -> bool:
    """Whether the score per group is worth showing: if most images are alone, it repeats the score per image."""
    return scores["per_group"] is not None and scores["per_group"]["n"] <= _MAX_GROUPS_PER_IMAGE * scores["n"]


def is_near_chance(detection: dict[str, Any]) -> bool:
    """Whether the AUC's interval includes 0.5. A high AUC on very few images gets `describe_promise` instead."""
    return detection["auc"] is not None and detection["auc_interval"][0] <= 0.5 and detection["auc"] < _CLEAR_AUC


def describe_unusable(detection: dict[str, Any] | None) -> str | None:
    """The verdict that precedes every other line, if the pass/fail check is unusable."""
    if detection is None or detection["usable"] is not False:
        return None
    outcomes = []
    if detection["sensitivity"] is not None:
        outcomes.append(f"catches {detection['sensitivity']:.1%} of the defects")
    if detection["specificity"] is not None:
        outcomes.append(f"passes {detection['specificity']:.1%} of the good images")
    verdict = f"This check is unusable: it {' and '.join(outcomes)}."
    if is_near_chance(detection):
        return (
            f"{verdict} No threshold is usable, as these images do not show that the model separates defects from "
            "good images better than chance. Add images, or try another model."
        )
    return (
        f"{verdict} No usable threshold was found {describe_target(detection)}. "
        "Add images, try another model, or relax the target with `ondelet set-threshold`."
    )


def describe_promise(detection: dict[str, Any] | None) -> str | None:
    """A warning, unless these images show that the operating point meets its target."""
    if detection is None:
        return None
    if detection["catch"] is not None:
        kind, noun, outcome, rate_name, target = "defects", "defects", "caught", "sensitivity", detection["catch"]
    else:
        kind, noun, outcome, rate_name = "good", "good images", "passed", "specificity"
        target = 1 - detection["max_false_alarm_rate"]
    if not detection[kind]:
        return None
    low, high = detection[f"{rate_name}_interval"]
    independent_count, required_count = detection[f"independent_{kind}"], detection[f"{kind}_needed"]
    if high < target:
        return f"The target is missed: fewer than {_format_rate(target)} of these {noun} are {outcome}."
    if independent_count < required_count:
        return (
            f"There are too few {noun} to promise {_format_rate(target)} {outcome}: that takes at least "
            f"{required_count:,} independent ones, and there are {independent_count:,}. "
            f"The rate could be as low as {low:.0%}."
        )
    if low < target - _LARGE_SHORTFALL:
        return f"The rate varies: on other images, as few as {low:.0%} of the {noun} could be {outcome}."
    return None


def describe_target(detection: dict[str, Any]) -> str:
    """Such as "to catch 95% of the defects". `detection` has the fields of an `OperatingPoint`."""
    if detection["catch"] is not None:
        return f"to catch {_format_rate(detection['catch'])} of the defects"
    return f"to reject at most {_format_rate(detection['max_false_alarm_rate'])} of the good images"


def describe_operating_point(point: "OperatingPoint") -> str:
    """For the methods paragraph."""
    return (
        f"An image passed as {point.normal} only if it was not flagged as out of distribution and that class had a "
        f"probability above {point.threshold:.4g}, set on held-out training images {describe_target(vars(point))}."
    )


def describe_interval_method(is_cross_validated: bool) -> str:
    """For the methods paragraph."""
    if is_cross_validated:
        return (
            "Agresti and Coull's method on the effective number of independent images, with Nadeau and Bengio's "
            "correction and the variance between folds"
        )
    return "Wilson's method on the effective number of independent images"


def _format_rate(rate: float) -> str:
    return f"{100 * rate:g}%"
