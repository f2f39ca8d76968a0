"""Scattering features and scat-linear as scikit-learn estimators.

X is a stack of images, (N, H, W), (N, H, W, C) or (N, C, H, W), or has one flattened image a row.
"""

import math
from contextlib import closing
from dataclasses import replace
from itertools import product
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from ondelet.data.dataset import Dataset
from ondelet.data.decoding import guess_channel_axis
from ondelet.data.readers.arrays import channels_last, from_arrays
from ondelet.data.scanning import scan_images
from ondelet.errors import InputError
from ondelet.features.pretrained import find_pretrained
from ondelet.features.source import FeatureRequest
from ondelet.scattering.layers import LogScattering
from ondelet.scattering.module import Scattering2D
from ondelet.scattering.paths import Path
from ondelet.torch_defaults import with_torch_defaults
from ondelet.training.fitting import train_linear
from ondelet.training.linear.learner import LinearLearner, linear_preprocessing


class _OnImages(BaseEstimator):
    shape: tuple[int, ...] | None

    def _images(self, X: NDArray[Any], reset: bool) -> NDArray[Any]:
        """(N, H, W, C)"""
        if X.ndim == 2:
            side = math.isqrt(X.shape[1])
            shape = self.shape or (side, side)
            if math.prod(shape) != X.shape[1]:
                raise InputError(f"Rows of {X.shape[1]} feature(s) are not images of {shape}; pass their `shape`.")
            X = X.reshape(-1, *shape)
        channel_axis = guess_channel_axis(X.shape[1:])[0] + 1 if X.ndim == 4 else None  # no other can be given here
        images = channels_last(X, "X", channel_axis)
        if reset:
            self.image_shape_ = images.shape[1:]
        if images.shape[1:] != self.image_shape_:
            raise InputError(
                f"X has images of {images.shape[1:]}, but this estimator was fitted on {self.image_shape_}."
            )
        return images

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class ScatteringTransformer(TransformerMixin, _OnImages):
    """Each image's scattering coefficients as one row of float32, ordered by channel, path, row and column.

    `X` is a stack of images, (N, H, W), (N, H, W, C) or (N, C, H, W), or has one flattened image a row. The arguments
    that are not listed are `ondelet.Scattering2D`'s.

    Args:
        shape: that of one image, for flattened rows that are not square and grey.
        log: take the logarithm of orders 1 and 2.

    Examples:
        >>> ScatteringTransformer(J=2).fit_transform(np.zeros((5, 16, 16))).shape
        (5, 1296)
    """

    def __init__(
        self,
        J: int = 2,
        shape: tuple[int, ...] | None = None,
        L: int = 8,
        max_order: int = 2,
        *,
        oversampling: int = 0,
        border: str = "reflect",
        global_average: bool = False,
        log: bool = False,
    ) -> None:
        self.J, self.shape, self.L, self.max_order = J, shape, L, max_order
        self.oversampling, self.border, self.global_average, self.log = oversampling, border, global_average, log

    @with_torch_defaults
    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Record the images' shape; nothing is learned. Raises `InputError` if they are smaller than 2^J."""
        images = self._images(validate_data(self, X, allow_nd=True), reset=True)
        self._layer().transform.check_size(*images.shape[1:3])
        return self

    @with_torch_defaults
    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        """(N, C · paths · h · w). Raises `InputError` if the images have another shape than in `fit`."""
        check_is_fitted(self)
        images = self._images(validate_data(self, X, reset=False, allow_nd=True), reset=False)
        layer = self._layer()
        y = layer(torch.from_numpy(np.require(np.moveaxis(images, -1, 1), np.float32, ["C", "W"])))
        features: NDArray[np.float32] = (LogScattering(layer)(y) if self.log else y).flatten(1).numpy()
        return features

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Such as c0_j0t1_j1t3_y2x0: the channel, each wavelet's scale and angle, and the place."""
        check_is_fitted(self)
        layer, (height, width, channels) = self._layer(), self.image_shape_
        _, rows, columns = layer.transform.output_shape(height, width)
        paths = [_path_name(path) for path in layer.paths]
        places = [f"_y{row}x{column}" for row, column in product(range(rows), range(columns))]
        parts = product(range(channels), paths, [""] if self.global_average else places)
        return np.array([f"c{channel}{path}{place}" for channel, path, place in parts], object)

    def _layer(self) -> Scattering2D:
        options = {name: value for name, value in self.get_params().items() if name not in ("shape", "log")}
        return Scattering2D(**options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _path_name(path: Path) -> str:
    return "".join(f"_j{j}t{theta}" for j, theta in zip(path.j, path.theta, strict=True))


class ScatteringClassifier(ClassifierMixin, _OnImages):
    """scat-linear, as `ondelet train` fits it. `X` is as for `ScatteringTransformer`.

    Args:
        J: fixes the number of scales, which cross-validation would otherwise choose.
        shape: that of one image, for flattened rows that are not square and grey.
        pooling: fixes the pooling: "mean", "max", "rotations", "halves", "quarters" or "plain".
        backbone: a pretrained network to blend with, as for `ondelet.train`.
        ignore_retakes: look only for exact copies among the training images.

    Attributes:
        classes_: the labels, in the order of the columns of `predict_proba`.
        run_: the fitted `ondelet.Run`, which can be saved.
    """

    def __init__(
        self,
        J: int | None = None,
        shape: tuple[int, ...] | None = None,
        *,
        pooling: str | None = None,
        backbone: str | None = None,
        ignore_retakes: bool = False,
    ) -> None:
        self.J, self.shape, self.pooling = J, shape, pooling
        self.backbone, self.ignore_retakes = backbone, ignore_retakes

    @with_torch_defaults
    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose the features and calibrate by cross-validation, and fit on all of `X`.

        Args:
            X: N images.
            y: (N,) labels.
            groups: (N,), such as the part or patient. A group, like a set of retakes, is always held out whole.

        Raises:
            InputError: if there is only one class or one group.
        """
        backbone = None if self.backbone is None else find_pretrained(self.backbone)
        stack, targets = validate_data(self, X, y, allow_nd=True)
        check_classification_targets(targets)
        self.classes_, labels = np.unique(targets, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("A classifier needs at least two classes, and y has one class.")
        samples = from_arrays(self._images(stack, reset=True), channel_axis=-1)
        if groups is not None:
            names = column_or_1d(groups, dtype=None)
            check_consistent_length(labels, names)
            if len(set(names)) < 2:
                raise InputError("groups has only one group, so nothing can be held out.")
            samples = [replace(sample, group=str(name)) for sample, name in zip(samples, names, strict=True)]
        data = Dataset.build(*scan_images(samples), labels)
        if not self.ignore_retakes:
            data = data.with_retakes_grouped()
        device = "cuda" if torch.cuda.is_available() else "cpu"
        request = FeatureRequest(linear_preprocessing(data.info), data.info, self.J, self.pooling, backbone, device)
        with closing(LinearLearner(data, len(self.classes_), request)) as learner:
            self.run_ = train_linear(learner)[0].to_run(data, [str(name) for name in self.classes_])
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """(N, classes), calibrated. Raises `InputError` if the images have another shape than in `fit`."""
        check_is_fitted(self)
        images = self._images(validate_data(self, X, reset=False, allow_nd=True), reset=False)
        probabilities = self.run_.predict_proba(from_arrays(images, channel_axis=-1)).astype(np.float64)
        result: NDArray[np.float64] = probabilities / probabilities.sum(1, keepdims=True)
        return result

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """(N,), of `classes_`."""
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])
