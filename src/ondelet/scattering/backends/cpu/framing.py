"""A framing as the CPU kernels take it. It uses NumPy, as PyTorch's operators can hang in a forked process."""

from functools import lru_cache
from math import prod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ondelet.scattering.backends.cpu.records import Cut, Piece, Pieces
from ondelet.scattering.signals.framing import Framing


def gather_gradient(shares: Tensor, framing: Framing) -> Tensor:
    """(parts, N, blocks, size) → (N, length): the adjoint of padding signals and cutting them into blocks."""
    blocks, *others = shares.numpy()
    for other in others:
        blocks += other
    extended = blocks[:, 0]
    if framing.blocks > 1:
        extended = np.zeros((len(blocks), framing.extended_length), blocks.dtype)
        for block in range(framing.blocks):
            extended[:, block * framing.hop :][:, : framing.size] += blocks[:, block]
    gradient, place = np.zeros((len(blocks), framing.length), blocks.dtype), 0
    for start, stop, backwards in framing.segments:
        gradient[:, start:stop] += extended[:, place : place + stop - start][:, :: -1 if backwards else 1]
        place += stop - start
    return torch.from_numpy(gradient)


@lru_cache(maxsize=64)
def cuts(framing: Framing) -> NDArray[np.int64]:
    """The `Cut` of the blocks' gradients, which lie end to end, and that of each channel."""
    every_block = framing.blocks * framing.size
    records = [Cut(hop=framing.size, margin=0, first=0, length=every_block, offset=0, plane_length=every_block)]
    offset, total = 0, prod(framing.output_shape)
    for run in framing.runs:
        for _ in range(run.channels):
            records.append(Cut(run.hop, run.margin, run.first, run.length, offset, total))
            offset += run.length
    return np.array(records, np.int64)


@lru_cache(maxsize=64)
def pieces(framing: Framing) -> NDArray[np.int64]:
    memory = [*Pieces(len(framing.segments), framing.hop, framing.size, framing.length)]
    place = 0
    for start, stop, backwards in framing.segments:
        memory += Piece(place, start, stop, int(backwards))
        place += stop - start
    return np.array(memory, np.int64)
