"""scat-cnn: our compact hybrid, sized for minutes on a CPU; and the plain network that it is compared with."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from ondelet.models.blocks import ScatteringMaps, Skip, pooled_head, scaled, unit
from ondelet.models.inputs import Standardize
from ondelet.scattering.layers import LogScattering
from ondelet.scattering.module import Scattering2D

_LOG_FLOOR = 1e-2  # of the images' spread


def scat_cnn(
    num_classes: int,
    in_channels: int,
    image_size: tuple[int, int],
    *,
    J: int | None = None,
    max_order: int = 2,
    finer: bool = False,
    width: float = 1.0,
    members: int = 1,
) -> nn.Module:
    """`max_order=1` is several times cheaper on large images. Several `members` share one scattering.

    `finer` adds the coefficients of J=1, which keep where the finest edges are.
    """
    J = J or halvings_for(image_size)
    coarse = _log_maps(in_channels, Scattering2D(J, image_size, max_order=max_order))
    maps = _TwoScales(coarse, _log_maps(in_channels, Scattering2D(1, image_size))) if finer else coarse
    channels, side = scaled(96, width), min(image_size) >> J

    def network() -> nn.Module:
        return nn.Sequential(unit(maps.out_channels, channels, size=1), _stages(channels, side, num_classes))

    layers = OrderedDict[str, nn.Module](
        standardize=Standardize(in_channels, yuv=True),
        maps=maps,
        normalize=nn.BatchNorm2d(maps.out_channels, affine=False),
        networks=Committee(network() for _ in range(members)),
    )
    return nn.Sequential(layers)


def plain_cnn(
    num_classes: int, in_channels: int, image_size: tuple[int, int], *, width: float = 1.0, members: int = 1
) -> nn.Module:
    """scat-cnn with learned convolutions and pooling in the place of scattering."""
    halvings, channels = halvings_for(image_size), scaled(96, width)
    widths = [in_channels, *(max(1, channels >> i) for i in reversed(range(halvings)))]

    def network() -> nn.Module:
        stem = (unit(widths[i], widths[i + 1], pool=True) for i in range(halvings))
        return nn.Sequential(*stem, _stages(channels, min(image_size) >> halvings, num_classes))

    networks = Committee(network() for _ in range(members))
    return nn.Sequential(OrderedDict[str, nn.Module](standardize=Standardize(in_channels, yuv=True), networks=networks))


class Committee(nn.ModuleList):
    """Networks whose scores are averaged. Each must learn alone, so in training several give (members, N, classes)."""

    def forward(self, x: Tensor) -> Tensor:
        scores = torch.stack([network(x) for network in self])
        return scores if self.training and len(self) > 1 else scores.mean(0)


class _TwoScales(nn.Module):
    """The coarse maps and then the fine ones, whose positions within a coarse cell become channels."""

    def __init__(self, coarse: ScatteringMaps, fine: ScatteringMaps) -> None:
        super().__init__()
        self.coarse, self.fine = coarse, fine
        self.cell = 2 ** (coarse.scattering.J - fine.scattering.J)
        self.out_channels = coarse.out_channels + fine.out_channels * self.cell**2

    def forward(self, images: Tensor) -> Tensor:
        coarse = self.coarse(images)
        rows, columns = (side * self.cell for side in coarse.shape[2:])
        fine = nn.functional.pixel_unshuffle(self.fine(images)[..., :rows, :columns], self.cell)
        return torch.cat([coarse, fine.contiguous(memory_format=torch.channels_last)], 1)


def halvings_for(image_size: tuple[int, int]) -> int:
    """How often the front end halves the images: scat-cnn's J."""
    return 2 if min(image_size) < 96 else 3


def _log_maps(in_channels: int, scattering: Scattering2D) -> ScatteringMaps:
    return ScatteringMaps(in_channels, scattering, LogScattering(scattering, _LOG_FLOOR))


def _stages(channels: int, side: int, num_classes: int) -> nn.Sequential:
    """Halve the maps until they are about 4 wide; the first halving doubles the channels."""
    layers: list[nn.Module] = [Skip(channels)]
    for halving in range(max(1, side.bit_length() - 3)):
        layers += [unit(channels if halving == 0 else 2 * channels, 2 * channels, pool=side > 1), Skip(2 * channels)]
    return nn.Sequential(*layers, *pooled_head(2 * channels, num_classes))
