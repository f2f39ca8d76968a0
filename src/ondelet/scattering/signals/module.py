"""The 1-D scattering transform as a PyTorch layer."""

import math
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ondelet.errors import InputError
from ondelet.scattering import kymatio_filters
from ondelet.scattering.base import PlannedScattering, setting
from ondelet.scattering.planning import parse_transform
from ondelet.scattering.settings import checked_integer, plain
from ondelet.scattering.signals import checkpoints, filters
from ondelet.scattering.signals.framing import frame, padded_length
from ondelet.scattering.signals.paths import Path1D, list_paths
from ondelet.scattering.signals.transform import Transform1D


class Filters1D(NamedTuple):
    """A 1-D layer's filters as real float64 spectra on the padded grid, in the order of an FFT's output.

    Attributes:
        phi: The low-pass, (padded length,).
        psi1: The first-order wavelets, (wavelets, padded length). A path's `n[0]` is its row.
        psi2: The second-order wavelets, likewise for `n[1]`.
    """

    phi: NDArray[np.float64]
    psi1: NDArray[np.float64]
    psi2: NDArray[np.float64]


class Scattering1D(PlannedScattering):
    """The 1-D wavelet scattering transform, with the numbers and channel order of Kymatio's main branch.

    Maps (..., length) to (..., K, about length / T); `paths` says what each of the K channels is.

    Args:
        J: The longest wavelets span about 2**J samples.
        shape: The length, to refuse others. Without it, any length works.
        Q: Wavelets in an octave: one number for the first order, with 1 for the second, or a pair.
        T: The width of the averaging window in samples; 2**J if left out. The output keeps one sample in
            2**floor(log2(T)). With 0 nothing is averaged, each path keeps a rate of its own, and `out_type`
            must be "list" or "dict".
        max_order: 1 or 2.
        average: False is another way to say T=0.
        oversampling: Decimate every step 2**oversampling times less.
        out_type: "array"; "list", of one dict a path with the keys `coef`, `j` and `n`; or "dict", from `n` to `coef`.
        backend: "auto", "torch" (portable) or "numba" (fused, CPU).
        normalization: "amplitude" gives every band the same gain. "kymatio-0.3" divides each path by its decimation,
            as Kymatio 0.3.0 does, for models that were trained on that scale. `state_dict` records the choice, and
            `load_state_dict` refuses a checkpoint without that record unless this argument is given.
        sample_rate: In Hz. It changes no coefficient, only the units of `paths`, `times` and the plots.
        frontend: "torch". Any other value raises an error that names the import to use.

    Raises:
        InputError: If an argument is not valid, or does not fit `shape`.

    Examples:
        >>> import torch
        >>> from ondelet.torch import Scattering1D
        >>> scattering = Scattering1D(J=6, Q=8, sample_rate=8000)
        >>> scattering(torch.randn(4, 8000)).shape
        torch.Size([4, 126, 125])
        >>> [round(hertz) for hertz in scattering.paths[40].frequency]
        [3483, 175]
    """

    transform: Transform1D
    _NAME = "Scattering1D"
    _AXES = ("length",)
    _BACKENDS = ("auto", "torch", "numba")
    _OUT_TYPES = ("array", "list", "dict")
    _KYMATIO_FILTERS = ("phi_f", "psi1_f", "psi2_f")

    J = setting("J")
    Q = setting("Q")
    max_order = setting("max_order", writable=True)
    average = setting("average", writable=True)
    oversampling = setting("oversampling", writable=True)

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
        normalization: str = checkpoints.DEFAULT_NORMALIZATION,
        sample_rate: float | None = None,
        frontend: str = "torch",
    ) -> None:
        super().__init__(backend, out_type, frontend)
        window, averaged = _window(T, average)
        transform = Transform1D(J, _densities(Q), window, max_order, averaged, oversampling, str(normalization))
        self._set_transform(transform)
        self._has_explicit_normalization = normalization is not checkpoints.DEFAULT_NORMALIZATION
        self.sample_rate = _sample_rate(sample_rate)
        self.shape = None if shape is None else (_length(shape),)
        if self.shape:
            frame(self.transform, *self.shape)

    @property
    def T(self) -> float:
        """The width of the averaging window, in samples; read-only."""
        return self.transform.window

    @property
    def normalization(self) -> str:
        """The scale of the coefficients. Setting it is the same as giving the argument."""
        return self.transform.normalization

    @normalization.setter
    def normalization(self, normalization: str) -> None:
        self._set_transform(replace(self.transform, normalization=normalization))
        self._has_explicit_normalization = True

    @property
    def paths(self) -> tuple[Path1D, ...]:
        """For each output channel, its order and its wavelets' scales, numbers, frequencies and bandwidths."""
        return list_paths(self.J, self.Q, self.max_order, self.sample_rate or 1.0)

    def output_size(self, detail: bool = False) -> int | list[int]:
        """The number of channels.

        Args:
            detail: Count each order on its own.

        Returns:
            K or, with `detail`, a count for each order from 0 to `max_order`.
        """
        counts = Counter(path.order for path in self.paths)
        return [counts[order] for order in range(self.max_order + 1)] if detail else len(self.paths)

    def meta(self) -> dict[str, Any]:
        """`paths` in Kymatio's form, always in cycles a sample.

        Returns:
            `order`, (K,); `xi`, `sigma`, `j` and `n`, each (K, max_order) with NaN past a path's order; and `key`,
            a list of each path's `n`.

        Examples:
            >>> from ondelet.torch import Scattering1D
            >>> Scattering1D(J=4).meta()["order"].tolist()
            [0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2]
        """
        paths = self.transform.paths
        meta: dict[str, Any] = {"order": np.array([path.order for path in paths])}
        for key, field in {"xi": "frequency", "sigma": "bandwidth", "j": "j", "n": "n"}.items():
            meta[key] = np.full((len(paths), self.max_order), np.nan)
            for row, path in zip(meta[key], paths, strict=True):
                row[: path.order] = getattr(path, field)
        return meta | {"key": [path.n for path in paths]}

    def times(self, shape: int | Sequence[int] | None = None, channel: int = 0) -> NDArray[np.float64]:
        """Where in the signal each output sample is centred.

        Args:
            shape: The length of the signals. The layer's own `shape` if left out.
            channel: Which path. It matters only where nothing is averaged.

        Returns:
            (output samples,): in seconds if the layer has a `sample_rate`, otherwise in samples.

        Raises:
            InputError: If there is no length, or the layer does not fit it.

        Examples:
            >>> from ondelet.torch import Scattering1D
            >>> Scattering1D(J=5, sample_rate=1000).times(128).tolist()
            [0.0, 0.032, 0.064, 0.096]
        """
        length, padded = self._lengths(shape)
        stride = 2 ** self.transform.output_level(self.paths[channel])
        left = (padded - length) // 2
        return np.arange(-left % stride, length, stride) / (self.sample_rate or 1.0)

    def filters(self, shape: int | Sequence[int] | None = None) -> Filters1D:
        """The filters as arrays.

        Args:
            shape: The length of the signals. The layer's own `shape` if left out.

        Returns:
            The spectra `phi`, (padded length,), and `psi1` and `psi2`, (wavelets, padded length).

        Raises:
            InputError: If there is no length, or the layer does not fit it.

        Examples:
            >>> from ondelet.torch import Scattering1D
            >>> Scattering1D(J=6, Q=8).filters(1024).psi1.shape
            (38, 2048)
        """
        _, padded = self._lengths(shape)

        def spectra(bank: Sequence[filters.Filter]) -> NDArray[np.float64]:
            return np.stack([filters.spectrum(filter, np.arange(padded), padded) for filter in bank])

        (phi,) = spectra([self.transform.lowpass])
        return Filters1D(phi, spectra(self.transform.bank(1)), spectra(self.transform.bank(2)))

    def get_extra_state(self) -> Tensor:
        return checkpoints.encode_normalization(self.normalization)

    def set_extra_state(self, state: Tensor) -> None:
        self._set_transform(replace(self.transform, normalization=checkpoints.decode_normalization(state)))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        explicit_normalization = self.normalization if self._has_explicit_normalization else None
        state_dict = checkpoints.resolve_normalization(state_dict, prefix, explicit_normalization)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle that predates `normalization` keeps its scale, which `parse_transform` supplies.
        super().__setstate__({"_has_explicit_normalization": True} | state)
        self._set_transform(parse_transform(self._json))

    def _kymatio_filters(self) -> dict[str, Any]:
        return kymatio_filters.of_signals(self.transform, *self.filters())

    def _lengths(self, shape: int | Sequence[int] | None) -> tuple[int, int]:
        """Before and after padding."""
        length = _length(self._given_or_own(shape))
        frame(self.transform, length)
        return length, padded_length(self.transform, length)

    def _check_size(self, size: tuple[int, ...]) -> None:
        if self.shape and size != self.shape:
            raise InputError(
                f"This layer takes signals of {self.shape[0]} samples, not {size[0]}; "
                "leave `shape` out to accept any length."
            )
        if size[0] == 0:
            raise InputError("The signals are empty; time is the last axis.")
        if not self.average and self.out_type == "array":
            raise InputError("Unaveraged paths differ in length, so out_type='array' cannot be; use 'list' or 'dict'.")

    def _present(self, y: Tensor, size: tuple[int, ...]) -> Any:
        if self.out_type == "array":
            return y
        lengths, scales, numbers = _channels(self._json, operator.index(size[0]))
        coefs = y.unbind(-2) if self.average else y.split(lengths, -1)
        if self.out_type == "dict":
            return dict(zip(numbers, coefs, strict=True))
        return [{"coef": coef, "j": j, "n": n} for coef, j, n in zip(coefs, scales, numbers, strict=True)]


def _channels(settings: str, length: int) -> tuple[Any, Any, Any]:
    """Each channel's length, `j` and `n`."""
    transform = parse_transform(settings)
    assert isinstance(transform, Transform1D)
    lengths: list[int] = []
    for run in frame(transform, length).runs:
        lengths += [run.length] * run.channels
    return tuple(lengths), tuple(path.j for path in transform.paths), tuple(path.n for path in transform.paths)


# This is `torch.compiler.assume_constant_result`, without its import of the compiler, which takes a second.
_channels._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _window(T: Any, average: bool | None) -> tuple[float | None, bool]:
    """The transform's `T` and `average`, from the two ways to say that nothing is averaged."""
    T = plain(T)
    if T is None:
        return None, average is None or bool(average)
    if isinstance(T, bool) or not isinstance(T, int | float):
        raise InputError(f"T={T!r} is not valid; use a number of samples from 1 up, or 0 to average nothing.")
    if average is not None and bool(average) != (T != 0):
        raise InputError(f"T={T} and average={average} conflict; leave `average` out, and use T=0 to average nothing.")
    return T or None, T != 0


def _densities(Q: Any) -> tuple[int, int]:
    Q = plain(Q)
    given = tuple(Q) if isinstance(Q, tuple | list) else (Q,)
    if len(given) not in (1, 2):
        raise InputError(f"Q={Q!r} is not valid; give one integer, or a pair for the two orders.")
    return given[0], given[1] if len(given) == 2 else 1


def _length(shape: Any) -> int:
    shape = plain(shape)
    sides = shape if isinstance(shape, tuple | list) else [shape]
    if len(sides) != 1:
        raise InputError(f"shape={shape!r} is not valid; give the length alone, or leave it out.")
    return checked_integer("shape", sides[0], 2, 2**40, "it is the signal's length")


def _sample_rate(rate: Any) -> float | None:
    rate = plain(rate)
    if rate is None:
        return None
    if isinstance(rate, bool) or not isinstance(rate, Real) or not 0 < float(rate) < math.inf:
        raise InputError(f"sample_rate={rate!r} is not valid; give the samples a second, or leave it out.")
    return float(rate)
