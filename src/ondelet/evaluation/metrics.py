"""How good a classifier is, and how sure that figure is."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ondelet.data.dataset import Dataset
from ondelet.data.samples import Indices, Sample
from ondelet.data.splits import Protocol
from ondelet.evaluation.detection import summarize_detection
from ondelet.evaluation.intervals import Floats, Mask, compute_proportion_interval, estimate_auc
from ondelet.evaluation.per_group import summarize_groups
from ondelet.evaluation.thresholds import OperatingPoint, Status, get_status

_ROW_FIELDS = ("labels", "probabilities", "groups", "unfamiliar", "decision", "subjects", "folds", "drifted_decisions")
_CONFIDENCE_BANDS = (0.5, 0.7, 0.9, 0.99)


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Predictions for labelled images that the model had not seen. `Run.evaluate` returns one.

    Attributes:
        class_names: in the order of the columns of `probabilities`.
        samples: the images that were scored; each has a `name`, a `label` and a `group`.
        labels: (n,), indices into `class_names`.
        probabilities: (n, classes), float32.
        measured_on: which images these are, as text.
        left_out: the number of images not scored, as the run trained on them, on a retake or on their group.
        groups: (n,); images with one number are not independent. None if all are.
        unfamiliar: (n,), whether each image is unlike the training images. None where that was not tested.
        retakes: an `Evaluation` of the retakes of training images that were left out, if any.
        folds: (n,), the fold of each image under cross-validation; otherwise None.
    """

    class_names: list[str]
    samples: Sequence[Sample]
    labels: Indices
    probabilities: NDArray[np.float32]
    measured_on: Protocol
    left_out: int = 0
    groups: Indices | None = None
    unfamiliar: Mask | None = None
    retakes: "Evaluation | None" = None
    of_unknown_classes: "Evaluation | None" = None
    decision: Indices | None = None  # where it may not be the likeliest class
    operating_point: OperatingPoint | None = None
    halves: dict[str, Indices] = field(default_factory=dict)  # each member's own decisions, by the same rule
    subjects: Indices | None = None  # the named group, such as a patient, or else the group
    folds: Indices | None = None
    drifted_decisions: Indices | None = None  # (n, 2): at the two limits of the scores' drift against the threshold

    @classmethod
    def of(cls, data: Dataset, class_names: list[str], probabilities: NDArray[np.float32], protocol: Protocol) -> Self:
        return cls(class_names, data.samples, data.labels, probabilities, protocol, groups=data.groups)

    @property
    def n(self) -> int:
        """The number of images scored."""
        return len(self.labels)

    @property
    def predicted(self) -> Indices:
        """(n,), indices into `class_names`: the labels that `Run.predict` gives."""
        return self.probabilities.argmax(1) if self.decision is None else self.decision

    @property
    def confidence(self) -> NDArray[np.float32]:
        """(n,), the probability of each label given."""
        return self.probabilities[np.arange(self.n), self.predicted]

    @property
    def correct(self) -> Mask:
        """(n,), whether each image got its own label."""
        return np.equal(self.predicted, self.labels)

    @property
    def accuracy(self) -> float:
        """The share of images that are right; NaN if all are of unknown classes."""
        return float(self.correct.mean()) if self.n else float("nan")

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the classes' own accuracies, over the classes that have images here."""
        return balanced_accuracy(self.labels, self.correct) if self.n else float("nan")

    @property
    def statuses(self) -> list[Status] | None:
        """The `status` that `Run.classify` gives each image; None without an operating point."""
        if self.operating_point is None:
            return None
        passes = self.predicted == self.class_names.index(self.operating_point.normal)
        return list(map(get_status, passes, np.zeros(self.n, bool) if self.unfamiliar is None else self.unfamiliar))

    def top_accuracy(self, k: int) -> float:
        """The share of images whose class is among the `k` likeliest."""
        own = self.probabilities[np.arange(self.n), self.labels]
        likelier = (self.probabilities > own[:, None]).sum(1)
        return float((likelier < k).mean())

    def per_class(self) -> list[dict[str, Any]]:
        """A row for each class with images here, weakest first, as `classes` in `summary`."""
        rows, predicted, correct, decisions = [], self.predicted, self.correct, self.decision_range
        for label in np.unique(self.labels).tolist():
            members, given = self.labels == label, predicted == label
            wrong = predicted[members & ~correct]
            auc, auc_interval = self.estimate_class_auc(label)
            rows.append(
                {
                    "class": self.class_names[label],
                    "n": int(members.sum()),
                    "accuracy": self.compute_rate(correct, members),
                    "interval": self.interval(decisions == label, members),
                    "most_taken_for": self.class_names[np.bincount(wrong).argmax()] if len(wrong) else None,
                    "sensitivity": self.compute_rate(given, members),
                    "specificity": self.compute_rate(~given, ~members),
                    "specificity_interval": self.interval(decisions != label, ~members),
                    "precision": self.compute_rate(members, given),
                    "auc": auc,
                    "auc_interval": auc_interval,
                }
            )
        return sorted(rows, key=lambda row: row["accuracy"])

    def reliability(self, edges: Sequence[float] = _CONFIDENCE_BANDS) -> list[dict[str, Any]]:
        """For each band of confidence with images in it: `low`, `high`, `n`, `confidence`, `accuracy`, `interval`."""
        confidence, correct = self.confidence, self.correct
        band_of, bounds = np.digitize(confidence, edges), [0, *edges, 1]
        rows = []
        for band in np.unique(band_of):
            members = band_of == band
            rows.append(
                {
                    "low": bounds[band],
                    "high": bounds[band + 1],
                    "n": int(members.sum()),
                    "confidence": float(confidence[members].mean()),
                    "accuracy": self.compute_rate(correct, members),
                    "interval": self.interval(correct, members),
                }
            )
        return rows

    def summary(self) -> dict[str, Any]:
        """The figures as JSON, as in `Run.scores`. [Scores](scores.md#the-fields) lists the fields."""
        counts = {"n": self.n, "measured_on": str(self.measured_on), "left_out": self.left_out}
        strangers = {"unknown_classes": self._unknown_classes()}
        if not self.n:
            return {"accuracy": None, "balanced_accuracy": None} | counts | strangers
        class_sizes = np.bincount(self.labels, minlength=len(self.class_names))
        gaps = [band["n"] * abs(band["confidence"] - band["accuracy"]) for band in self.reliability()]
        return {
            **self.summarize_accuracy(),
            "accuracy_baseline": float(class_sizes.max() / self.n),
            "balanced_accuracy_baseline": 1 / len(self.class_names),
            **counts,
            "groups": len(np.unique(self.group_indices)),
            "folds": None if self.folds is None else len(np.unique(self.folds)),
            "with_retakes": self._with_retakes(),
            "mean_confidence": float(self.confidence.mean()),
            "calibration_error": sum(gaps) / self.n,
            "unfamiliar": None if self.unfamiliar is None else int(self.unfamiliar.sum()),
            "halves": self._score_halves(),
            "detection": summarize_detection(self),
            "per_group": summarize_groups(self),
            "classes": self.per_class(),
            "unscored_classes": [self.class_names[label] for label in np.flatnonzero(class_sizes == 0)],
            **strangers,
        }

    def __repr__(self) -> str:
        return f"Evaluation(accuracy={self.accuracy:.4f}, balanced_accuracy={self.balanced_accuracy:.4f}, n={self.n})"

    # The parts that the summary and the report are computed from.

    @property
    def group_indices(self) -> Indices:
        return np.arange(self.n) if self.groups is None else self.groups

    @property
    def subject_indices(self) -> Indices:
        return self.group_indices if self.subjects is None else self.subjects

    @property
    def decision_range(self) -> Indices:
        """(1 or 3, n): `predicted`, and then the decisions at the limits of the drift, if that was estimated."""
        nominal = self.predicted[None]
        return nominal if self.drifted_decisions is None else np.concatenate([nominal, self.drifted_decisions.T])

    def compute_rate(self, hits: Mask, among: Mask) -> Any:
        """None if `among` selects no image."""
        return float(hits[among].mean()) if among.any() else None

    def interval(self, hits: Mask, among: Mask, weights: Floats | None = None) -> list[float] | None:
        """Of the rate of `hits`, (n,). Hits computed from `decision_range` give one that covers every row's rate."""
        if not among.any():
            return None
        nominal_hits, *drifted_hits = np.atleast_2d(hits)[:, among]
        folds = None if self.folds is None else self.folds[among]
        weights = None if weights is None else weights[among]
        limits = compute_proportion_interval(nominal_hits, self.group_indices[among], weights, folds)
        limits += [float(np.average(each, weights=weights)) for each in drifted_hits]
        return [min(limits), max(limits)]

    def estimate_class_auc(self, label: int) -> tuple[float, list[float]] | tuple[None, None]:
        return estimate_auc(self.probabilities[:, label], self.labels == label, self.group_indices, self.folds)

    def summarize_accuracy(self) -> dict[str, Any]:
        if not self.n:
            return dict.fromkeys(["accuracy", "accuracy_interval", "balanced_accuracy", "balanced_accuracy_interval"])
        hits, everything = self.decision_range == self.labels, np.ones(self.n, bool)
        return {
            "accuracy": self.accuracy,
            "accuracy_interval": self.interval(hits, everything),
            "balanced_accuracy": self.balanced_accuracy,
            "balanced_accuracy_interval": self._compute_balanced_interval(hits),
        }

    def take(self, rows: Indices) -> Self:
        arrays = {name: getattr(self, name) for name in _ROW_FIELDS}
        return replace(
            self,
            samples=self.samples and [self.samples[row] for row in rows],  # empty if rebuilt from stored scores
            halves={name: decisions[rows] for name, decisions in self.halves.items()},
            **{name: values[rows] for name, values in arrays.items() if values is not None},
        )

    def _compute_balanced_interval(self, hits: Mask) -> list[float]:
        """Bounded by the means of the classes' own limits, which one rare, erratic class would otherwise exceed."""
        low, high = self.interval(hits, np.ones(self.n, bool), 1 / np.bincount(self.labels)[self.labels]) or (0, 1)
        class_intervals = np.array([self.interval(hits, self.labels == label) for label in np.unique(self.labels)])
        return [max(low, float(class_intervals[:, 0].mean())), min(high, float(class_intervals[:, 1].mean()))]

    def _with_retakes(self) -> dict[str, Any]:
        parts = [self] if self.retakes is None else [self, self.retakes]
        labels = np.concatenate([part.labels for part in parts])
        return _accuracies(labels, np.concatenate([part.correct for part in parts])) | {"n": len(labels)}

    def _score_halves(self) -> dict[str, dict[str, float]]:
        metrics = {}
        for name, decisions in self.halves.items() if len(self.halves) > 1 else ():
            metrics[name] = _accuracies(self.labels, decisions == self.labels)
            if self.operating_point:
                normal = self.class_names.index(self.operating_point.normal)
                metrics[name]["sensitivity"] = self.compute_rate(decisions != normal, self.labels != normal)
                metrics[name]["specificity"] = self.compute_rate(decisions == normal, self.labels == normal)
        return metrics

    def _unknown_classes(self) -> list[dict[str, Any]]:
        strangers, rows = self.of_unknown_classes, list[dict[str, Any]]()
        if strangers is None:
            return rows
        for label in np.unique(strangers.labels):
            members = strangers.take(np.flatnonzero(strangers.labels == label))
            answers = Counter(self.class_names[answer] for answer in members.predicted)
            rows.append(
                {
                    "class": members.samples[0].label,
                    "n": members.n,
                    "unfamiliar": None if members.unfamiliar is None else int(members.unfamiliar.sum()),
                    "taken_for": dict(answers.most_common()),
                }
            )
        return rows


def balanced_accuracy(labels: Indices, correct: Mask) -> float:
    counts = np.bincount(labels)
    return float(np.mean(np.bincount(labels, correct)[counts > 0] / counts[counts > 0]))


def _accuracies(labels: Indices, correct: Mask) -> dict[str, float]:
    return {"accuracy": float(correct.mean()), "balanced_accuracy": balanced_accuracy(labels, correct)}
