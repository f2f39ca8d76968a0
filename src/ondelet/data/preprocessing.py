"""How a run turns any image into its input tensor. Training and prediction share this one path."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from ondelet.data.decoding import COUNTS_DTYPE, Pixels, white_level
from ondelet.data.samples import ImageInfo, Indices, Sample
from ondelet.data.scanning import refuse_or_skip
from ondelet.models.inputs import LUMA
from ondelet.threads import map_in_threads

_BATCH_VALUES = 2**22
_LONGEST_ASPECT = 16


@dataclass(frozen=True)
class Preprocessing:
    """The whole image is resized to `size`, with white at 1 and `channels` channels.

    ImageNet's protocol sets `crop`, and sees only a central square: that share of the shorter side.
    """

    channels: int
    size: tuple[int, int]
    types: tuple[str, ...]  # of the training images' samples: "8-bit", "16-bit" or "unscaled"; none to take any
    value_range: tuple[float, float]
    crop: float | None = None
    min_peak: float | None = None  # the smallest max(|pixel|) of a training image that is not all zeros

    @classmethod
    def choose(cls, info: ImageInfo, smallest: int, largest: int, multiple: int, shortest: int = 1) -> Self:
        """The training images' usual shape, its mean side brought between `smallest` and `largest`."""
        height, width = info.median_size
        side = np.clip(np.sqrt(height * width), smallest, largest)
        stretch = np.sqrt(np.clip(height / width, 1 / _LONGEST_ASPECT, _LONGEST_ASPECT))

        def rounded(length: float) -> int:
            return max(shortest, multiple, int(length / multiple + 0.5) * multiple)

        channels = info.shapes[:, 2]
        multi_band = channels[channels > 1]
        usual_channels = int(np.bincount(multi_band).argmax()) if len(multi_band) else 1
        info = _resolve_counts(info, set(info.types))
        types = tuple(np.unique(info.types).tolist())
        value_range = float(info.ranges.min()), float(info.ranges.max())
        peaks = abs(info.ranges).max(1)
        min_peak = float(peaks[peaks > 0].min()) if peaks.any() else None
        size = rounded(side * stretch), rounded(side / stretch)
        return cls(usual_channels, size, types, value_range, min_peak=min_peak)

    def check(self, samples: Sequence[Sample], info: ImageInfo, skip: bool | None = None) -> Indices:
        """Refuse images that this run could only misread, or `skip` them. Returns the others."""
        reasons = dict(self._find_scale_errors(info)) | dict(self._find_channel_errors(info))
        problems = [f"{samples[index].name}: {reason}" for index, reason in sorted(reasons.items())]
        refuse_or_skip(problems, len(samples), "would be misread", skip)
        return np.setdiff1d(np.arange(len(samples)), list(reasons))

    def load(self, samples: Sequence[Sample], rng: np.random.Generator | None = None) -> Tensor:
        """(N, channels, height, width), float32. With `rng`, any crop is a random one."""
        images: Iterable[Pixels] = (sample.pixels(min(self.size)) for sample in samples)
        if self.crop:
            images = (_crop(pixels, self.crop, rng) for pixels in images)
        return torch.cat([self.convert(stack) for stack in stack_alike(images)])

    def batches(self, samples: Sequence[Sample]) -> Iterator[Tensor]:
        """`load` in pieces of bounded size, decoded ahead on other threads."""
        return map_in_threads(self.load, self.in_batches(samples), ahead=1)

    def in_batches(self, samples: Sequence[Sample], most: int | None = None) -> list[Sequence[Sample]]:
        size = min(max(self._images_a_batch, 1), most or 256, 1 + 768 // self.channels)
        return [samples[start : start + size] for start in range(0, len(samples), size)]

    def load_subsample(self, samples: Sequence[Sample]) -> Tensor:
        """Images from all through `samples`, enough to measure their brightness and contrast."""
        count = min(max(self._images_a_batch, 32), len(samples))
        chosen = np.linspace(0, len(samples) - 1, count, dtype=int)
        return torch.cat(list(self.batches([samples[i] for i in chosen])))

    def convert(self, stack: Pixels) -> Tensor:
        """(N, H, W, C) of any type to the input tensor."""
        if stack.shape[3] > self.channels:  # a channel at a time, as a large photograph would not fit three times over
            values = stack[..., :1] * np.float32(LUMA[0])
            for channel in (1, 2):
                values += stack[..., channel : channel + 1] * np.float32(LUMA[channel])
        else:
            values = stack
        images = torch.from_numpy(values.astype(np.float32, order="C")).permute(0, 3, 1, 2)
        if images.shape[2:] != self.size:
            images = interpolate(images, self.size, mode="bicubic", antialias=True)
        images /= self.get_white_level(stack.dtype)
        return images.expand(-1, self.channels, -1, -1).contiguous()

    def get_white_level(self, dtype: np.dtype) -> int:
        """The divisor that brings pixels of `dtype` to the model's input scale."""
        return _get_counts_white_level(self.types) if dtype == COUNTS_DTYPE else white_level(dtype)

    def get_pixel_range(self, dtype: np.dtype) -> tuple[float, float]:
        """`value_range` in the units of pixels of `dtype`."""
        low, high = self.value_range
        return low * self.get_white_level(dtype), high * self.get_white_level(dtype)

    @property
    def _images_a_batch(self) -> int:
        return _BATCH_VALUES // (self.channels * self.size[0] * self.size[1])

    def _find_channel_errors(self, info: ImageInfo) -> Iterator[tuple[int, str]]:
        channels = info.shapes[:, 2]
        convertible = np.isin(channels, (1, 3)) & (self.channels in (1, 3))
        for index in np.flatnonzero((channels != self.channels) & ~convertible).tolist():
            yield index, f"it has {channels[index]} channels or planes, where {self.channels} are expected"

    def _find_scale_errors(self, info: ImageInfo) -> Iterator[tuple[int, str]]:
        """Find images on another scale, such as floats to 255 or 12 bits in 16. Each is judged by itself."""
        if not self.types:
            return
        info = _resolve_counts(info, self.types)
        low, high = self.value_range
        span = high - low
        minima, maxima = info.ranges.T
        peaks = abs(info.ranges).max(1, initial=0)
        overshoot = np.maximum(low - minima, maxima - high)

        def find_outliers(max_overshoot: float, min_peak: float) -> NDArray[np.bool_]:
            return (overshoot > max_overshoot) | ((peaks > 0) & (peaks < min_peak))

        is_outlier = ~np.isin(info.types, self.types) & find_outliers(3 * span, span / 12)
        # An image of the training type can have another scale only if that type has no white level.
        is_unscaled = info.types == "unscaled"
        is_outlier |= is_unscaled & find_outliers(20 * span, min(span / 100, (self.min_peak or np.inf) / 2))

        expected = f"{' and '.join(self.types)}, from {low:.3g} to {high:.3g} (white is 1 in 8 and 16 bits)"
        for index in np.flatnonzero(is_outlier).tolist():
            actual = f"{info.types[index]}, from {minima[index]:.3g} to {maxima[index]:.3g}"
            yield index, f"it is {actual}, but the training images are {expected}; save it as they were saved"
        if "unscaled" in self.types and len(self.types) > 1:
            for index in np.flatnonzero(is_unscaled & (peaks > 2)).tolist():
                yield index, f"it has no white level, unlike {self.types[0]} images; save all in one sample type"


def _get_counts_white_level(types: Collection[str]) -> int:
    """Counts are 16-bit values beside images that have a white level, and otherwise unscaled."""
    return 65535 if "8-bit" in types or "16-bit" in types else 1


def _resolve_counts(info: ImageInfo, types: Collection[str]) -> ImageInfo:
    """Give "counts" images the type and range that they have in a run with these `types`."""
    is_counts, white = info.types == "counts", _get_counts_white_level(types)
    return replace(
        info,
        types=np.where(is_counts, "unscaled" if white == 1 else "16-bit", info.types),
        ranges=np.where(is_counts[:, None], info.ranges / white, info.ranges),
    )


def stack_alike(images: Iterable[Pixels]) -> Iterator[Pixels]:
    """Runs of small images of one kind as stacks. Large ones come singly, so that they are never all in memory."""

    def kind(pixels: Pixels) -> object:
        return (pixels.shape, pixels.dtype) if pixels.size < 2**15 else object()

    for _, run in groupby(images, kind):
        yield np.stack(list(run))


def _crop(pixels: Pixels, share: float, rng: np.random.Generator | None) -> Pixels:
    """At random, 8 to 100% of the area at an aspect ratio from 3:4 to 4:3; else the central square."""
    height, width = pixels.shape[:2]
    for _ in range(10):
        if rng is None:
            break
        area = height * width * rng.uniform(0.08, 1)
        aspect = (4 / 3) ** rng.uniform(-1, 1)
        rows, columns = round((area / aspect) ** 0.5), round((area * aspect) ** 0.5)
        if 0 < rows <= height and 0 < columns <= width:
            top, left = rng.integers(height - rows + 1), rng.integers(width - columns + 1)
            return pixels[top : top + rows, left : left + columns]
    side = max(1, round(share * min(height, width)))
    top, left = (height - side) // 2, (width - side) // 2
    return pixels[top : top + side, left : left + side]
