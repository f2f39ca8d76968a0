"""Training batches. Each follows from the seed and its step alone, which is what makes resuming exact."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ondelet.data.dataset import Dataset
from ondelet.data.preprocessing import Preprocessing
from ondelet.data.samples import Indices
from ondelet.progress import progress
from ondelet.threads import map_in_threads
from ondelet.training.network.distributed import Workers

_RESIDENT_BYTES = 2**31


class BatchLoader:
    """Small sets stay on the device; large ones are decoded by threads, a few batches ahead."""

    def __init__(self, data: Dataset, preprocessing: Preprocessing, batch: int, seed: int, workers: Workers) -> None:
        self.data, self.preprocessing, self.seed, self.workers = data, preprocessing, seed, workers
        self.local_batch = batch // workers.size
        self.labels = torch.from_numpy(data.labels).to(workers.device)
        self.images: Tensor | None = None
        shape = len(data), preprocessing.channels, *preprocessing.size
        if 4 * np.prod(shape) <= _RESIDENT_BYTES and not preprocessing.crop:
            self.images, done = torch.empty(shape, device=workers.device), 0
            with progress("Loading images", len(data)) as advance:
                for images in preprocessing.batches(data.samples):
                    self.images[done : done + len(images)] = images
                    done += len(images)
                    advance(len(images))

    def batches(self, pool: Indices, first_step: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Endless. Epochs run into each other, so every batch is full however few the images are."""

        @lru_cache(maxsize=4)
        def shuffled(epoch: int) -> Indices:
            return np.random.default_rng([self.seed, epoch]).permutation(pool)

        def fetch(step: int) -> tuple[Tensor, Tensor]:
            seen = (step * self.workers.size + self.workers.rank) * self.local_batch
            first_epoch, start = divmod(seen, len(pool))
            stop = start + self.local_batch
            epochs = range(first_epoch, first_epoch + math.ceil(stop / len(pool)))
            chosen = np.concatenate([shuffled(epoch) for epoch in epochs])[start:stop]
            indices = self._to_device(torch.from_numpy(chosen))
            if self.images is not None:
                return self.images[indices], self.labels[indices]
            rng = np.random.default_rng([self.seed, step, self.workers.rank])
            images = self.preprocessing.load([self.data.samples[i] for i in chosen], rng)
            return self._to_device(images), self.labels[indices]

        steps = range(first_step, 2**62)
        return map_in_threads(fetch, steps) if self.images is None else map(fetch, steps)

    def _to_device(self, tensor: Tensor) -> Tensor:
        return tensor.pin_memory().to(self.workers.device, non_blocking=True) if self.labels.is_cuda else tensor
