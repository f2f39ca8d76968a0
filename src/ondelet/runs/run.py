"""A trained classifier with all that it needs to be used, saved and loaded."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ondelet.data.dataset import Dataset
from ondelet.data.decoding import decode
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.readers import Data, DataOptions, discover_images
from ondelet.data.samples import ImageInfo, Indices, Sample
from ondelet.data.scanning import scan_images
from ondelet.data.splits import Protocol
from ondelet.errors import InputError, listing
from ondelet.evaluation.metrics import Evaluation
from ondelet.evaluation.thresholds import OperatingPoint, ThresholdTarget, get_status
from ondelet.features.locator import FlawLocator
from ondelet.files import check_new_file
from ondelet.models.ensemble import Ensemble
from ondelet.models.familiarity import Familiarity
from ondelet.progress import progress
from ondelet.runs import folder as run_folder
from ondelet.runs import maps, scoring
from ondelet.runs.decision_rule import evaluate_held_out, evaluate_scores, fit_decision_rule
from ondelet.runs.format import read_run, require_run, run_files
from ondelet.runs.inference import Outputs, Prediction, decide
from ondelet.runs.provenance import TrainingImages
from ondelet.runs.raw_scores import HeldOutScores, RawScores
from ondelet.threads import map_in_threads
from ondelet.torch_defaults import with_torch_defaults

_Inputs = tuple[Tensor, Tensor | None]  # the model's input and, if a member looks at them, the images at full size


@dataclass(repr=False)
class Run:
    """A trained classifier. `train` and `load` return one.

    Wherever a method takes `images`, they are a file, a folder, a PIL image, a list of these or of arrays, or a stack
    of arrays: (N, H, W), (N, H, W, C) or (N, C, H, W). One (H, W) or (H, W, C) array is one image. They may have any
    size, and masks in a folder are left out, as in `train`. Such a method raises `InputError`, before its first result,
    if an image cannot be read, or if its channels or sample type do not fit the training images;
    `skip_unreadable` leaves those out instead.

    Attributes:
        model: maps the tensors that `preprocessing` makes, (N, C, H, W), to calibrated logits, (N, classes).
        class_names: in the order of the model's outputs.
        preprocessing: its `channels` and `size` are those of the model's input.
        training: how the run was trained, as JSON.
        scores: `Evaluation.summary` on images that played no part in training; None if there were too few for that.
        operating_point: its `normal` class, its target (`catch` or `max_false_alarm_rate`) and the `threshold`; None
            without `normal`.
        device: "auto" puts a pretrained backbone on CUDA if there is one; "cpu" does not.
    """

    model: Ensemble
    class_names: list[str]
    preprocessing: Preprocessing
    training_images: TrainingImages
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] | None = None
    attachments: dict[str, bytes] = field(default_factory=dict)  # the report and the logs, by file name
    familiarity: Familiarity | None = None
    operating_point: OperatingPoint | None = None
    locator: FlawLocator | None = None
    device: str = "auto"
    held_out: HeldOutScores | None = None  # with an operating point, from format 3 on

    @property
    def model_name(self) -> str:
        """Such as "scat-linear", or "scat-linear + dinov2" for a blend."""
        return " + ".join(member.label for member in self.model.members)

    def predict(self, images: Any) -> list[str]:
        """The class name of each image."""
        return [prediction.label for prediction in self.classify(images)]

    @with_torch_defaults
    def predict_proba(self, images: Any) -> NDArray[np.float32]:
        """The probabilities, (images, classes), in the order of `class_names`."""
        return self.outputs(self.raw_scores(self._open(images, skip_unreadable=False))).probabilities.numpy()

    def predictions(self, images: Any, skip_unreadable: bool = False) -> Iterator[tuple[str, str, float]]:
        """(name, class, confidence) for each image, as they are computed."""
        return (prediction[:3] for prediction in self.classify(images, skip_unreadable))

    @with_torch_defaults
    def classify(self, images: Any, skip_unreadable: bool = False) -> Iterator[Prediction]:
        """A `Prediction` for each image, as they are computed: the decision, and whether the image is unfamiliar."""
        return self._classify(self._open(images, skip_unreadable))

    @with_torch_defaults
    def explain(self, images: Any, skip_unreadable: bool = False) -> Iterator[maps.Explanation]:
        """An `Explanation` for each image, as they are computed: its prediction, and where the evidence lies."""
        return self.explain_samples(self._open(images, skip_unreadable))

    @with_torch_defaults
    def evaluate(
        self,
        data: Data,
        skip_unreadable: bool = False,
        *,
        report: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        **data_options: Any,
    ) -> Evaluation:
        """Score the run on DATA's test split, or else on all of DATA.

        Images that the run trained on, their retakes and their groups are left out, and counted. Images of classes
        that the run does not know are not scored, but reported on.

        Args:
            data: as for `train`. Classes are matched by name.
            skip_unreadable: leave out images that cannot be read, instead of stopping.
            report: also write the report on these images, to this HTML file.
            overwrite: replace that file if it exists.
            **data_options: the fields of `DataOptions`.

        Raises:
            InputError: if DATA cannot be read, or holds no image that is new to the run.
        """
        if report is not None:
            check_new_file(Path(report), overwrite)
        evaluation = scoring.evaluate(self, data, skip_unreadable, DataOptions(**data_options))
        if report is not None:
            from ondelet.report import write_report  # it is built on runs, so it is imported only here

            write_report(self, evaluation, Path(report))
        return evaluation

    @with_torch_defaults
    def set_threshold(self, *, catch: float | None = None, max_false_alarm_rate: float | None = None) -> Self:
        """Move the operating point, without training and without the images.

        The threshold is chosen on the training images' stored out-of-fold scores, never on a test split's. This
        updates `operating_point`, `scores` and the report in memory: call `save(folder, overwrite=True)` to keep them,
        and export the run again.

        Args:
            catch: the fraction of the defects that must not pass.
            max_false_alarm_rate: instead, the largest fraction of the good images that may fail or go to review.

        Returns:
            This run.

        Raises:
            InputError: unless exactly one rate is given; or if the run was trained without `normal`, or in format 1
                or 2.
        """
        from ondelet.report import update_attachments  # it is built on runs, so it is imported only here

        if self.operating_point is None:
            raise InputError("This run has no threshold, as it was trained without --normal; train again with it.")
        if self.held_out is None or self.scores is None:
            raise InputError(
                "This run was trained in an older format, which stores no out-of-fold scores to set a threshold on; "
                "train again with --normal."
            )
        target = ThresholdTarget(self.operating_point.normal, catch, max_false_alarm_rate)
        point = fit_decision_rule(self.held_out.out_of_fold, self.class_names, target).operating_point
        protocol = Protocol(self.scores["measured_on"])
        evaluation = evaluate_held_out(self.held_out, self.class_names, protocol, point, self.scores["left_out"])
        assert evaluation is not None
        scores = evaluation.summary()
        attachments = update_attachments(replace(self, operating_point=point, scores=scores), evaluation)
        self.operating_point, self.scores, self.attachments = point, scores, attachments
        return self

    @with_torch_defaults
    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the run, with its report and logs if it has any, whole or not at all.

        Raises:
            InputError: if the folder holds other files, or a run and `overwrite` is not set.
        """
        with run_folder.claim(Path(folder), overwrite):
            run_folder.commit(Path(folder), run_files(self))

    def __repr__(self) -> str:
        return f"Run({self.model_name}, classes: {listing(self.class_names)})"

    # The steps that the methods above, training and the report are made of.

    def read(self, samples: list[Sample], skip: bool, for_retakes: bool = False) -> tuple[list[Sample], ImageInfo]:
        samples, info = scan_images(samples, skip, for_retakes)
        fitting = self.preprocessing.check(samples, info, skip)
        return [samples[i] for i in fitting], info.take(fitting)

    @with_torch_defaults
    def warm_up(self, with_maps: bool) -> None:
        """Compile the kernels and build the tables that one image takes, before the first one comes."""
        size = (self._full_size_preprocessing() or self.preprocessing).size
        blank = [Sample(np.zeros((*size, self.preprocessing.channels), np.uint8), "blank")]
        list(self.explain_samples(blank) if with_maps else self._classify(blank))

    def raw_scores(self, samples: Sequence[Sample]) -> NDArray[np.float32]:
        """(N, 1 + members · classes): each image's novelty, and each member's logits."""
        width = 1 + len(self.model.members) * len(self.class_names)
        return torch.cat(
            [torch.zeros(0, width), *(raw_scores for *_, raw_scores in self._raw_batches(samples))]
        ).numpy()

    def outputs(self, raw_scores: NDArray[np.float32]) -> Outputs:
        novelty, *logits = self._unpack(raw_scores)
        return decide(self.model.combine(logits), novelty[:, 0], self.class_names, self.operating_point)

    def score(self, data: Dataset, protocol: Protocol, map_rows: Callable[..., Any] | None = None) -> Evaluation:
        scores = self.compute_scores(data, map_rows)
        out_of_fold = self.held_out.out_of_fold if self.held_out else None
        return evaluate_scores(scores, self.class_names, protocol, self.operating_point, out_of_fold, data.samples)

    def compute_scores(self, data: Dataset, map_rows: Callable[..., Any] | None = None) -> RawScores:
        """`map_rows` may distribute the images among processes."""
        raw_scores = map_rows(self.raw_scores, data.samples) if map_rows else self.raw_scores(data.samples)
        novelty, *logits = self._unpack(raw_scores)
        member_logits = {member.label: values for member, values in zip(self.model.members, logits, strict=True)}
        logits_sum = self.model.combine(logits)
        return RawScores.from_dataset(data, logits_sum, novelty[:, 0] if self.familiarity else None, member_logits)

    def explain_samples(
        self, samples: Sequence[Sample], labels: Indices | None = None, reduced: bool = False
    ) -> Iterator[maps.Explanation]:
        """The evidence for `labels`, or else for the labels given. `reduced` draws it on images of working size."""
        done = 0
        for piece, inputs, raw_scores in self._raw_batches(samples, "Explaining", most=16):
            predictions = list(self._predictions(piece, raw_scores))
            given = [self.class_names.index(prediction.label) for prediction in predictions]
            explained = torch.as_tensor(given if labels is None else labels[done : done + len(piece)])
            done += len(piece)
            _, *logits = self._unpack(raw_scores.numpy())
            by_image = maps.member_maps(self.model, *inputs, logits, self._contrasts(explained))
            for sample, prediction, label, parts in zip(piece, predictions, explained.tolist(), by_image, strict=True):
                parts += self._locate_flaw(sample, prediction, label, sum(part.weight for part in parts))
                pixels = sample.pixels() if reduced else decode(sample.item).pixels
                yield maps.explain(pixels, prediction, maps.combine(parts), self.preprocessing)

    def _locate_flaw(self, sample: Sample, prediction: Prediction, label: int, rivals: float) -> list[maps.WeightedMap]:
        """The locator's map, which outweighs the members' where it has learned anything."""
        if not (self.locator and self.operating_point) or self.class_names[label] == self.operating_point.normal:
            return []
        # Kinds of defect are easily confused, so each has its say by its probability.
        shares = torch.tensor(list(prediction.probabilities.values())) + 1e-12
        shares[self.class_names.index(self.operating_point.normal)] = 0
        places, strength = self.locator(sample, shares / shares.sum())
        return [maps.WeightedMap(places, 4 * strength * rivals)]

    def _contrasts(self, labels: Tensor) -> Tensor:
        """A defect is explained against the normal class, if there is one; any other class against them all."""
        indicators = torch.eye(len(self.class_names))
        against = indicators.mean(0).expand(len(labels), -1)
        if self.operating_point:
            normal = self.class_names.index(self.operating_point.normal)
            against = torch.where(labels[:, None] == normal, against, indicators[normal])
        return indicators[labels] - against

    def _open(self, images: Any, skip_unreadable: bool) -> list[Sample]:
        manifest = discover_images(images, skip_unreadable, self.preprocessing.channels)
        manifest.show()
        return self.read(manifest.samples, skip_unreadable)[0]

    def _classify(self, samples: Sequence[Sample]) -> Iterator[Prediction]:
        for piece, _, raw_scores in self._raw_batches(samples):
            yield from self._predictions(piece, raw_scores)

    def _predictions(self, samples: Sequence[Sample], raw_scores: Tensor) -> Iterator[Prediction]:
        outputs = (values.tolist() for values in self.outputs(raw_scores.numpy()))
        for sample, probabilities, decision, unfamiliar in zip(samples, *outputs, strict=True):
            flag = unfamiliar if self.familiarity else None
            by_name = dict(zip(self.class_names, probabilities, strict=True))
            label, point = self.class_names[decision], self.operating_point
            status = None if point is None else get_status(label == point.normal, unfamiliar)
            yield Prediction(sample.name, label, probabilities[decision], flag, by_name, status)

    def _unpack(self, raw_scores: NDArray[np.float32]) -> Sequence[Tensor]:
        return torch.from_numpy(raw_scores).split([1] + [len(self.class_names)] * len(self.model.members), 1)

    def _load(self, samples: Sequence[Sample]) -> _Inputs:
        device, full_size = self._place_model(), self._full_size_preprocessing()
        images = self.preprocessing.load(samples).to(device)
        return images, None if full_size is None else full_size.load(samples).to(device)

    def _full_size_preprocessing(self) -> Preprocessing | None:
        source = self.model.full_size_features
        if source is None:
            return None
        return replace(self.preprocessing, channels=source.in_channels, size=source.image_size)

    def _place_model(self) -> torch.device:
        if self.device == "auto" and self.model.prefers_gpu and torch.cuda.is_available():
            self.model.cuda()
        return next(self.model.parameters()).device

    def _raw_batches(
        self, samples: Sequence[Sample], activity: str = "Classifying", most: int | None = None
    ) -> Iterator[tuple[Sequence[Sample], _Inputs, Tensor]]:
        if not samples:
            return
        if self.model.training:
            self.model.eval()
        self._place_model()
        pieces = (self._full_size_preprocessing() or self.preprocessing).in_batches(samples, most)
        with progress(activity, len(samples)) as advance:
            for piece, inputs in zip(pieces, map_in_threads(self._load, pieces, ahead=1), strict=True):
                with torch.inference_mode():
                    logits = [scores.cpu() for scores in self.model.member_scores(*inputs)]
                    novelty = self.familiarity(inputs[0].cpu()) if self.familiarity else torch.zeros(len(piece))
                yield piece, inputs, torch.cat([novelty[:, None], *logits], 1)
                advance(len(piece))


@with_torch_defaults
def load(folder: str | os.PathLike[str]) -> Run:
    """Open a saved run, of this or any earlier format version. Nothing in it is executed.

    Raises:
        InputError: if the folder holds no run, or one that is unfinished, damaged or from a newer ondelet.
    """
    return Run(**read_run(Path(folder)))


@contextmanager
def edit_run(directory: Path) -> Iterator[Run]:
    """Load a run, and save it in one transaction on a normal exit. Other writers are locked out meanwhile."""
    require_run(directory)
    with run_folder.claim(directory, overwrite=True):
        run = load(directory)
        yield run
        run_folder.commit(directory, run_files(run))
