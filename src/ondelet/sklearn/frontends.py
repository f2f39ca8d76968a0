"""The scattering transforms as scikit-learn transformers that need no fitting."""

import math
import pickle
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_array

from ondelet import numpy as on_arrays
from ondelet.errors import InputError
from ondelet.scattering.signals.transform import AMPLITUDE, KYMATIO_0_3


class ScatteringSklearn(TransformerMixin, BaseEstimator):
    """A transform of `ondelet.numpy`, from samples to rows of features: the base of this module's transformers.

    The parameters are read at each call, so that `set_params` and grid searches take effect.
    """

    shape: Any
    _numpy_class: ClassVar[type[on_arrays.ScatteringNumPy]]
    _axes: ClassVar[int]  # of one signal
    _built: tuple[bytes, on_arrays.ScatteringNumPy] | None = None

    def fit(self, X: ArrayLike | None = None, y: ArrayLike | None = None) -> Self:
        """Check the parameters. There is nothing to learn.

        Args:
            X: Ignored.
            y: Ignored.

        Returns:
            This transformer.

        Raises:
            InputError: If a parameter is not valid.
        """
        self._build()
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.floating[Any]]:
        """Each sample's coefficients as one row.

        Args:
            X: (samples, ..., *shape), or (samples, features) with one or more flattened signals in each row.

        Returns:
            (samples, coefficients): float64 for float64 input, otherwise float32.

        Raises:
            InputError: If a sample does not hold signals of `shape`, or if `out_type` is not "array".
            ValueError: If `X` is empty or holds values that are not finite real numbers.
        """
        samples = check_array(X, allow_nd=True, estimator=self, input_name="X")
        coefficients = self._build()(self._unflatten(samples))
        if not isinstance(coefficients, np.ndarray):
            raise InputError("Rows of features need out_type='array'; for other types, call scattering(x).")
        return coefficients.reshape(len(samples), -1)

    def predict(self, X: ArrayLike) -> NDArray[np.floating[Any]]:
        """Kymatio's other name for `transform`."""
        return self.transform(X)

    def scattering(self, x: ArrayLike) -> Any:
        """Transform `x` as `ondelet.numpy` does, flattening nothing. Calling the object does the same."""
        return self._build()(x)

    def __call__(self, x: ArrayLike) -> Any:
        return self.scattering(x)

    @property
    def paths(self) -> Any:
        """What each output channel of one signal is, as the layer gives it."""
        return self._build().paths

    def _build(self) -> on_arrays.ScatteringNumPy:
        """Kept while the parameters are the same, as a volume's filters take as long to build as to apply."""
        parameters = self.get_params(deep=False)
        key = pickle.dumps(parameters)  # arrays do not compare with ==
        if self._built is None or self._built[0] != key:
            self._built = key, self._numpy_class(**parameters)
        return self._built[1]

    def _unflatten(self, samples: NDArray[Any]) -> NDArray[Any]:
        shape = () if self.shape is None else tuple(np.ravel(self.shape).tolist())
        if shape and samples.shape[1:] == (*shape, 1):  # one channel, last
            return samples[..., 0]
        if samples.ndim > max(self._axes, 2) or (samples.ndim > self._axes and not shape):
            return samples
        if not shape:
            raise InputError(f"X has the shape {samples.shape}; give `shape` to say what a flattened row holds.")
        if samples.shape[-1] % math.prod(shape):
            raise InputError(f"Rows of {samples.shape[-1]} features do not hold whole signals of shape {shape}.")
        return samples.reshape(len(samples), -1, *shape)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Scattering1D(ScatteringSklearn):
    """`ondelet.torch.Scattering1D`, with the same arguments, as a transformer of signals.

    Examples:
        >>> import numpy as np
        >>> from ondelet.sklearn import Scattering1D
        >>> Scattering1D(J=6, shape=1024, Q=8).transform(np.zeros((5, 1024), np.float32)).shape
        (5, 2016)
    """

    _numpy_class = on_arrays.Scattering1D
    _axes = 1

    def __init__(
        self,
        J: int,
        shape: int | Sequence[int] | None = None,
        Q: int | Sequence[int] = 1,
        T: float | None = None,
        max_order: int = 2,
        average: bool | None = None,
        oversampling: int = 0,
        out_type: str = "array",
        backend: str = "auto",
        *,
        normalization: str = AMPLITUDE,
        sample_rate: float | None = None,
    ) -> None:
        self.J = J
        self.shape = shape
        self.Q = Q
        self.T = T
        self.max_order = max_order
        self.average = average
        self.oversampling = oversampling
        self.out_type = out_type
        self.backend = backend
        self.normalization = normalization
        self.sample_rate = sample_rate

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"normalization": KYMATIO_0_3} | state)  # a pickle that predates it keeps its scale

    def meta(self) -> dict[str, Any]:
        """`paths` in Kymatio's form, as the layer's `meta` gives it."""
        meta: dict[str, Any] = self._build().meta()
        return meta

    def output_size(self, detail: bool = False) -> int | list[int]:
        """The number of channels of one signal or, with `detail`, of each order."""
        size: int | list[int] = self._build().output_size(detail)
        return size


class Scattering2D(ScatteringSklearn):
    """`ondelet.torch.Scattering2D`, with the same arguments, as a transformer of images.

    Examples:
        >>> import numpy as np
        >>> from ondelet.sklearn import Scattering2D
        >>> Scattering2D(J=2, shape=(8, 8)).transform(np.zeros((5, 64), np.float32)).shape
        (5, 324)
    """

    _numpy_class = on_arrays.Scattering2D
    _axes = 2

    def __init__(
        self,
        J: int,
        shape: Sequence[int] | None = None,
        L: int = 8,
        max_order: int = 2,
        pre_pad: bool = False,
        backend: str = "auto",
        out_type: str = "array",
        *,
        oversampling: int = 0,
        border: str = "reflect",
        global_average: bool = False,
        wavelets: ArrayLike | None = None,
    ) -> None:
        self.J = J
        self.shape = shape
        self.L = L
        self.max_order = max_order
        self.pre_pad = pre_pad
        self.backend = backend
        self.out_type = out_type
        self.oversampling = oversampling
        self.border = border
        self.global_average = global_average
        self.wavelets = wavelets


class HarmonicScattering3D(ScatteringSklearn):
    """`ondelet.torch.HarmonicScattering3D`, with the same arguments, as a transformer of volumes.

    Examples:
        >>> import numpy as np
        >>> from ondelet.sklearn import HarmonicScattering3D
        >>> HarmonicScattering3D(J=1, shape=(8, 8, 8)).transform(np.ones((5, 512))).shape
        (5, 36)
    """

    _numpy_class = on_arrays.HarmonicScattering3D
    _axes = 3

    def __init__(
        self,
        J: int,
        shape: Sequence[int] | None = None,
        L: int = 3,
        sigma_0: float = 1,
        max_order: int = 2,
        rotation_covariant: bool = True,
        method: str = "integral",
        points: None = None,
        integral_powers: Sequence[float] = (0.5, 1.0, 2.0),
        backend: str = "auto",
    ) -> None:
        self.J = J
        self.shape = shape
        self.L = L
        self.sigma_0 = sigma_0
        self.max_order = max_order
        self.rotation_covariant = rotation_covariant
        self.method = method
        self.points = points
        self.integral_powers = integral_powers
        self.backend = backend
