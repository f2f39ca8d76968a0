"""Cut signals into the blocks of a framing, and put the blocks' outputs together, in plain PyTorch."""

import torch
from torch import Tensor

from ondelet.scattering.signals.framing import Framing


def cut(signals: Tensor, framing: Framing) -> Tensor:
    """(N, length) → (N · blocks, size)"""
    pieces = []
    for start, stop, backwards in framing.segments:
        piece = signals[:, start:stop]
        pieces.append(piece.flip(1) if backwards else piece)
    extended = torch.cat(pieces, 1)
    if framing.blocks == 1:
        return extended
    # As `unfold` would, but that has no batched derivative.
    hops = -(-framing.size // framing.hop)
    extended = torch.nn.functional.pad(extended, (0, hops * framing.hop - framing.size))
    by_hop = extended.unflatten(1, (-1, framing.hop))
    shifted = [by_hop[:, i : i + framing.blocks, : framing.size - i * framing.hop] for i in range(hops)]
    return torch.cat(shifted, 2).flatten(0, 1)


def stitch(outputs: Tensor, framing: Framing) -> Tensor:
    """(N · blocks, samples of every channel of a block) → (N, *output shape)"""
    sizes = [run.channels * (framing.size >> run.level) for run in framing.runs]
    kept = []
    for run, samples in zip(framing.runs, outputs.split(sizes, 1), strict=True):
        by_block = samples.unflatten(1, (run.channels, -1)).unflatten(0, (-1, framing.blocks))
        joined = by_block[..., run.margin : run.margin + run.hop].transpose(1, 2).flatten(2)
        kept.append(joined[..., run.first : run.first + run.length].flatten(1))
    flat = kept[0] if len(kept) == 1 else torch.cat(kept, 1)
    return flat.unflatten(1, framing.output_shape).contiguous()
