"""From a data set to a calibrated linear model: one classifier a feature source, and their blend."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ondelet.data.dataset import Dataset
from ondelet.data.groups import count_groups_by_class
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import WORKING_SIDE, ImageInfo, Indices
from ondelet.data.sampling import draw_balanced
from ondelet.evaluation.calibration import calibrate
from ondelet.evaluation.metrics import balanced_accuracy
from ondelet.evaluation.mixing import share_by_squared_error
from ondelet.features.source import FeatureRequest, offered_sources
from ondelet.models.ensemble import Member
from ondelet.models.linear import LinearClassifier
from ondelet.training.linear.source_learner import SourceFit, SourceLearner

_NOTHING_TO_GAIN = 0.98  # held-out balanced accuracy
_TRIAL_IMAGES = 48


@dataclass(frozen=True)
class LinearFit:
    """By the sources' names."""

    fits: dict[str, SourceFit]
    shares: dict[str, float]  # of each source's scores in the blend; 0 drops it
    inverse_temperature: float = 1.0

    @property
    def held_out_rows(self) -> Indices:
        return next(iter(self.fits.values())).weights.held_out_rows

    @property
    def held_out_source_scores(self) -> dict[str, Tensor]:
        return {name: fit.weights.held_out_scores for name, fit in self.fits.items()}

    @property
    def held_out_logits(self) -> Tensor:
        return self.blend(self.held_out_source_scores)

    def blend(self, scores: dict[str, Tensor]) -> Tensor:
        weighted = [share * scores[name] for name, share in self.shares.items() if share]
        return self.inverse_temperature * torch.stack(weighted).sum(0)

    def with_source(self, name: str, fit: SourceFit, share: float) -> "LinearFit":
        shares = {other: earlier * (1 - share) for other, earlier in self.shares.items()}
        return LinearFit(self.fits | {name: fit}, shares | {name: share})


def linear_preprocessing(info: ImageInfo) -> Preprocessing:
    channels = int(info.shapes[:, 2].max())
    largest_side = round(WORKING_SIDE / max(1, channels / 3) ** 0.5)
    return Preprocessing.choose(info, 16, largest_side, multiple=2)


class LinearLearner:
    """Fits on any rows of its data. Each image's features are computed once for all the fits."""

    def __init__(self, data: Dataset, classes: int, request: FeatureRequest) -> None:
        self.data, self.classes, self.preprocessing = data, classes, request.preprocessing
        self.preprocessing.check(data.samples, data.info)
        some_images = self.preprocessing.load_subsample(data.samples)
        self.learners: dict[str, SourceLearner] = {}
        for source in offered_sources(request):
            source.fit(some_images)
            self.learners[source.name] = SourceLearner(source, data, classes, self.preprocessing)

    def close(self) -> None:
        for learner in self.learners.values():
            learner.store.close()

    def fit(self, rows: Indices, final_size: int | None = None) -> LinearFit:
        """Each source in turn is weighed against the blend of those before it."""
        blend = LinearFit({}, {})
        for name, learner in self.learners.items():
            if blend.fits and learner.source.is_optional and not self._is_promising(learner, blend):
                continue
            fit = learner.fit(rows, final_size or len(rows))
            held_out = fit.weights.held_out_rows, fit.weights.held_out_scores
            share = self._share(learner, blend.held_out_logits, *held_out) if blend.fits else 1.0
            blend = blend.with_source(name, fit, share)

        labels = self.data.labels[blend.held_out_rows]
        # A class of one group is always wrong when held out, which says nothing about the model.
        group_counts = count_groups_by_class(self.data.labels[rows], self.data.groups[rows], self.classes)
        telling = np.flatnonzero(group_counts[labels] > 1)
        calibration = calibrate(blend.held_out_logits[torch.from_numpy(telling)], torch.from_numpy(labels[telling]))
        return LinearFit(blend.fits, blend.shares, calibration.inverse_temperature)

    def scores_by_source(self, fit: LinearFit, rows: Indices) -> dict[str, Tensor]:
        return {
            name: each.weights.scores(self.learners[name].store, rows)
            for name, each in fit.fits.items()
            if self._is_reported(name, fit)
        }

    def compute_member_logits(self, fit: LinearFit, source_scores: dict[str, Tensor]) -> dict[str, Tensor]:
        """The outputs of the models in `members`, by their labels, from their sources' scores."""
        return {
            self.learners[name].source.label: fit.inverse_temperature * scores
            for name, scores in source_scores.items()
            if self._is_reported(name, fit)
        }

    def members(self, fit: LinearFit) -> list[tuple[Member, LinearClassifier]]:
        """For an `Ensemble`. A dropped source has a weight of 0."""
        members = []
        for name, each in fit.fits.items():
            if self._is_reported(name, fit):
                source = self.learners[name].source
                model = each.weights.scaled(fit.inverse_temperature).classifier(source)
                options = source.options() | {"blocks": model.blocks}
                members.append((Member(name, source.image_size, options, fit.shares[name]), model))
        return members

    def _is_reported(self, name: str, fit: LinearFit) -> bool:
        """A source that was asked for gets its own score even if it is dropped."""
        return bool(fit.shares[name]) or not self.learners[name].source.is_optional

    def _share(self, learner: SourceLearner, so_far: Tensor, rows: Indices, scores: Tensor) -> float:
        labels, groups = torch.from_numpy(self.data.labels[rows]), len(np.unique(self.data.groups[rows]))
        return share_by_squared_error(so_far, scores, labels, groups, learner.source.prior_share) if groups else 0.5

    def _is_promising(self, learner: SourceLearner, blend: LinearFit) -> bool:
        """Whether there are errors left, and a trial on a few images mends some."""
        rows = next(iter(blend.fits.values())).ensemble.rows
        so_far = blend.blend({name: fit.ensemble.held_out_scores() for name, fit in blend.fits.items()})
        labels = self.data.labels[rows]
        if balanced_accuracy(labels, so_far.argmax(1).numpy() == labels) >= _NOTHING_TO_GAIN:
            return False
        # Images whose features are already stored come first, so that the folds share one trial's cost.
        trial = draw_balanced(labels, max(_TRIAL_IMAGES, 4 * self.classes), first=learner.store.has(rows))
        return self._share(learner, so_far[trial], rows[trial], learner.search(rows[trial]).held_out_scores()) > 0
