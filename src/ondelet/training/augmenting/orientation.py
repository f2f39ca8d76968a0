"""Tell without labels whether a set of images has a right way round, as photographs have the sky on top."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from ondelet.scattering.module import Scattering2D

THUMBNAIL = (32, 32)
_STANDARD_ERRORS = 2.5
_SLIGHT = 0.02  # standard errors an image: less is found only in large sets, and does not matter


def is_oriented(change: Callable[[Tensor], Tensor], thumbnails: Tensor) -> bool:
    """Whether the change moves the layouts of standardised `thumbnails` in a common direction.

    If the set has no right way round, each image's move is as likely as its opposite. The products of
    different images' moves then sum to about zero, with a spread that the products themselves give.
    """
    moves = (_layout(thumbnails) - _layout(change(thumbnails))).double()
    moves = torch.nn.functional.normalize(moves / (moves.square().mean(0).sqrt() + 1e-4))
    count, width = moves.shape
    # Partly whitened, so that features which vary together count once.
    products = moves @ torch.linalg.solve(moves.T @ moves + count / width * torch.eye(width), moves.T)
    products.fill_diagonal_(0)
    return bool(products.sum() > max(_STANDARD_ERRORS, _SLIGHT * count) * 2**0.5 * products.norm())


def _layout(thumbnails: Tensor) -> Tensor:
    """Each quarter's mean and its detail at three scales. More features would only add noise."""
    mean, detail = Scattering2D(3, max_order=1)(thumbnails).tensor_split([1], 2)
    detail = detail.unflatten(2, (3, -1)).mean(3).clamp(min=0).add(1e-3).log()
    return adaptive_avg_pool2d(torch.cat([mean, detail], 2).flatten(1, 2), 2).flatten(1)
