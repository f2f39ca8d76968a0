"""An operating point: an image passes only if it is familiar and the normal class's probability exceeds a threshold."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ondelet.errors import InputError

Scores = NDArray[np.floating]
Status = Literal["pass", "fail", "review"]

DEFAULT_CATCH = 0.95


@dataclass(frozen=True)
class ThresholdTarget:
    """What a threshold must achieve. Exactly one of the two rates is given."""

    normal: str  # the good class
    catch: float | None = None  # the recall of all the other classes together
    max_false_alarm_rate: float | None = None  # the fraction of good images that do not pass

    def __post_init__(self) -> None:
        if (self.catch is None) == (self.max_false_alarm_rate is None):
            raise InputError("One threshold meets one target: give either --catch or --max-false-alarm-rate.")
        for flag, rate, example in (
            ("--catch", self.catch, 0.98),
            ("--max-false-alarm-rate", self.max_false_alarm_rate, 0.05),
        ):
            if rate is not None and not 0 < rate < 1:
                raise InputError(f"{flag} must be a fraction between 0 and 1, such as {example}, not {rate}.")


@dataclass(frozen=True, kw_only=True)
class OperatingPoint(ThresholdTarget):
    threshold: float  # on the probability of the good class


def fit_operating_point(target: ThresholdTarget, pass_scores: Scores, is_normal: NDArray[np.bool_]) -> OperatingPoint:
    """`pass_scores` are held-out probabilities of the good class, and 0 for an unfamiliar image, which never passes."""
    normal_scores, defect_scores = pass_scores[is_normal].astype(float), pass_scores[~is_normal].astype(float)
    if target.catch is not None:
        threshold = choose_threshold(normal_scores, defect_scores, target.catch)
    else:
        assert target.max_false_alarm_rate is not None
        # No threshold passes an unfamiliar good image. If those alone exceed the rate, pass every familiar one.
        normal_scores = normal_scores.clip(min=normal_scores[normal_scores > 0].min(initial=1.0))
        # The mirror image: "catch" the good images, from the other end of the scale.
        threshold = 1 - choose_threshold(1 - defect_scores, 1 - normal_scores, 1 - target.max_false_alarm_rate)
    return OperatingPoint(target.normal, target.catch, target.max_false_alarm_rate, threshold=threshold)


def choose_threshold(normal_scores: Scores, defect_scores: Scores, catch: float) -> float:
    """The threshold that a new defect's score stays below with probability `catch` (split conformal prediction).

    A new defect is equally likely to fall in each of the n + 1 gaps among the known ones, which gives the rank. Up to
    the next normal score a higher threshold costs no false alarm, so the midpoint is taken.
    """
    if not len(defect_scores):
        return 0.5
    rank = min(math.ceil(round(catch * (len(defect_scores) + 1), 9)), len(defect_scores))
    last_caught = float(np.sort(defect_scores)[max(rank, 1) - 1])
    above = normal_scores[normal_scores > last_caught]
    return (last_caught + float(above.min())) / 2 if len(above) else last_caught


def count_required_images(error_rate: float) -> int:
    """Even without one error, fewer independent images cannot bound the rate at `error_rate` with 95% confidence."""
    return math.ceil(math.log(0.05) / math.log1p(-min(error_rate, 1 - 1e-9)))


def get_status(is_labelled_normal: bool, is_unfamiliar: bool) -> Status:
    if is_unfamiliar:
        return "review"
    return "pass" if is_labelled_normal else "fail"
