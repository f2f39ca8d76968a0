"""The two operations of the cascade on one device, each with its adjoint.

Complex tensors are held as int64, one word a number, as the kernels read them.
"""

from math import isqrt, prod

import numpy as np
import torch
import triton
from numpy.typing import NDArray
from torch import Tensor

from ondelet.scattering.backends.cuda import kernels, tables, tuning
from ondelet.scattering.backends.cuda.launch import Launch
from ondelet.scattering.plan import Stage
from ondelet.scattering.plan2d import Plan2D

_LARGEST_RADIX = 20


class Propagation:
    """From the half spectra of some fields to the moduli of one stage, (fields · L, h, w), and back.

    A side that splits into two short DFTs is transformed in our own kernels, with the fold and the
    modulus fused in. Any other grid goes through cuFFT.
    """

    def __init__(self, plan: Plan2D, stage: Stage, device: torch.device) -> None:
        self.plan, self.stage, self.device, self.L = plan, stage, device, plan.transform.L
        self.grid, (height, width) = plan.grid(stage.level), plan.grid(stage.source)
        self.source_size, self.size = height * (width // 2 + 1), self.L * prod(self.grid)
        self.taps = torch.from_numpy(tables.fold_taps(plan, stage)).to(device)
        splits = [split for side in self.grid if (split := _split(side))]
        self.fused = len(splits) == 2
        if self.fused:
            self.twiddles = [torch.from_numpy(_twiddles(*split)).to(device) for split in splits]
            self.axes = {
                mode: self._axis(mode, *splits[axis], self.grid[1 - axis]) for mode, axis in enumerate((0, 1, 1, 0))
            }
        else:
            self.fold = _gather(self.source_size, self.size, self.taps, add=False)

    def start(self, spectra: Tensor) -> Tensor:
        """The convolutions, in whichever half-finished form `moduli` and `pull_back` take them."""
        fields = len(spectra)
        work = torch.empty(fields * self.L, *self.grid, dtype=torch.int64, device=self.device)
        if self.fused:
            self.axes[kernels.FOLD.value](spectra, work, self.taps, self.twiddles[0], fields=fields)
            return work
        self.fold(spectra, work, self.taps, self.taps, fields=fields)
        return torch.fft.ifft2(work.view(torch.complex64), norm="forward")

    def moduli(self, work: Tensor) -> Tensor:
        if not self.fused:
            return work.abs().contiguous()
        moduli = torch.empty(work.shape, dtype=torch.float32, device=self.device)
        self.axes[kernels.RECTIFY.value](work, moduli, moduli, self.twiddles[1], fields=len(work) // self.L)
        return moduli

    def pull_back(self, work: Tensor, gradient: Tensor) -> Tensor:
        """The gradient of the folded spectra, from that of the moduli. It uses up `work`."""
        if not self.fused:
            return torch.fft.fft2(work.sgn_().mul_(gradient)).contiguous().view(torch.int64)
        fields, folded = len(work) // self.L, torch.empty_like(work)
        self.axes[kernels.TURN_ROUND.value](work, work, gradient, self.twiddles[1], fields=fields)
        self.axes[kernels.RETURN.value](work, folded, gradient, self.twiddles[0], fields=fields)
        return folded

    def _axis(self, mode: int, first: int, second: int, columns: int) -> Launch:
        room = triton.next_power_of_2(first), triton.next_power_of_2(second)
        lanes = max(tuning.CONFIG.fft_block_size // prod(room), 4)
        folds = mode == kernels.FOLD.value
        run = min(lanes, tuning.CONFIG.fold_run_length if folds else triton.next_power_of_2(self.L * columns))
        return Launch(
            kernels.transform_axis,
            lambda fields: -(-self.L * columns // run) * -(-fields // (lanes // run)),
            warps=max(1, min(room) * lanes // 32),
            MODE=mode,
            L=self.L,
            COLUMNS=columns,
            source_size=self.source_size,
            tap_count=len(self.taps),
            R1=first,
            R2=second,
            P1=room[0],
            P2=room[1],
            LANES=lanes,
            RUN=run,
        )


class Unfolding:
    """The adjoint of a stage's fold, added to the gradient of the half spectra."""

    def __init__(self, forward: Propagation) -> None:
        places, taps = tables.unfold_taps(forward.plan, forward.stage)
        self.places, self.taps = (
            torch.from_numpy(table).to(forward.device) for table in (places.astype(np.int32), taps)
        )
        self.launch = _gather(forward.size, forward.source_size, self.taps, add=True)

    def __call__(self, folded: Tensor, spectra: Tensor) -> None:
        self.launch(folded, spectra, self.taps, self.places, fields=len(spectra))


class Averaging:
    """The low-pass from maps at one level to their `channels` of the coefficients or, as `adjoint`, back."""

    def __init__(
        self, plan: Plan2D, level: int, channels: NDArray[np.int64], device: torch.device, adjoint: bool, add: bool
    ) -> None:
        self.adjoint, self.paths = adjoint, channels.size
        self.channels = torch.from_numpy(channels.ravel()).to(device)
        matrices = [plan.averaging(level, axis).matrix() for axis in (1, 0)]
        self.matrices = [
            torch.tensor(np.ascontiguousarray(m if adjoint else m.T), dtype=torch.float32, device=device)
            for m in matrices
        ]
        (_, new_width), (height, _) = (matrix.shape for matrix in self.matrices)
        self.halfway = new_width, height
        self.launches = [
            self._launch(height, self.matrices[0], plan, FROM_CHANNELS=adjoint, TO_CHANNELS=False, ADD=False),
            self._launch(new_width, self.matrices[1], plan, FROM_CHANNELS=False, TO_CHANNELS=not adjoint, ADD=add),
        ]

    def __call__(self, source: Tensor, target: Tensor) -> None:
        images = len(source if self.adjoint else target)
        halfway = source.new_empty(images * self.paths, *self.halfway)
        self.launches[0](source, halfway, self.matrices[0], self.channels, fields=images)
        self.launches[1](halfway, target, self.matrices[1], self.channels, fields=images)

    def _launch(self, rows: int, matrix: Tensor, plan: Plan2D, **flags: bool) -> Launch:
        inner, outputs = matrix.shape
        block_rows, block_n = tuning.CONFIG.product_block_rows, min(max(triton.next_power_of_2(outputs), 16), 64)
        return Launch(
            kernels.multiply_rows,
            lambda images: -(-images * self.paths * rows // block_rows) * -(-outputs // block_n),
            warps=tuning.CONFIG.product_warps,
            paths=self.paths,
            CHANNELS=plan.output_shape[0],
            ROWS=rows,
            K=inner,
            N=outputs,
            BLOCK_ROWS=block_rows,
            BLOCK_K=16 if inner <= 16 else tuning.CONFIG.product_block_depth,
            BLOCK_N=block_n,
            **flags,
        )


def _gather(source_size: int, target_size: int, taps: Tensor, add: bool) -> Launch:
    lanes, run, (count, sums) = tuning.CONFIG.gather_block_size, tuning.CONFIG.gather_run_length, taps.shape
    sizes = {"source_size": source_size, "target_size": target_size, "sums": sums, "TAPS": count}
    return Launch(
        kernels.gather,
        lambda fields: -(-sums // run) * -(-fields // (lanes // run)),
        tuning.CONFIG.gather_warps,
        **sizes,
        ADD=add,
        LANES=lanes,
        RUN=run,
    )


def _split(n: int) -> tuple[int, int] | None:
    """Two radices of n: those that leave the fewest threads idle, and of those the most even."""
    splits = [(r, n // r) for r in range(1, isqrt(n) + 1) if n % r == 0 and n // r <= _LARGEST_RADIX]
    return min(splits, key=lambda split: (prod(map(triton.next_power_of_2, split)), sum(split)), default=None)


def _twiddles(first: int, second: int) -> NDArray[np.int64]:
    steps = np.arange(triton.next_power_of_2(second))
    turns = np.outer(steps, steps) / (first * second)
    return np.exp(2j * np.pi * turns).astype(np.complex64).view(np.int64)
