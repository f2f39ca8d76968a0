"""The first layers of every model: they bring images to a standard range, colour space and size."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, interpolate, pad

LUMA = [0.299, 0.587, 0.114]
_RGB_TO_YUV = [LUMA, [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]]


def to_grey(images: Tensor) -> Tensor:
    """(N, 1, H, W): the brightness of colour, or the mean of other bands."""
    if images.shape[1] != 3:
        return images if images.shape[1] == 1 else images.mean(1, keepdim=True)
    red, green, blue = images.split(1, 1)
    return red * LUMA[0] + green * LUMA[1] + blue * LUMA[2]


class Standardize(nn.Module):
    """Subtract each channel's mean and divide by its spread; the identity until `fit` measures them.

    With `yuv`, colour is first split into brightness and two colour differences, which share one spread.
    """

    mean: Tensor
    spread: Tensor
    mixing: Tensor

    def __init__(self, channels: int, yuv: bool = False) -> None:
        super().__init__()
        self.yuv = yuv and channels == 3
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("spread", torch.ones(channels, 1, 1))
        self.register_buffer("mixing", torch.tensor(_RGB_TO_YUV)[:, :, None, None], persistent=False)

    def fit(self, images: Tensor) -> None:
        variance, mean = torch.var_mean(images.double(), (0, 2, 3), correction=0)
        spread = (variance.mean().expand_as(mean) if self.yuv else variance).sqrt()
        self.mean.copy_(mean[:, None, None])
        self.spread.copy_(torch.where(spread > 1e-7 * mean.abs(), spread, 1)[:, None, None])

    def forward(self, images: Tensor) -> Tensor:
        images = (images - self.mean) / self.spread
        if not self.yuv:
            return images
        red, green, blue = images.split(1, 1)
        return red * self.mixing[:, 0] + green * self.mixing[:, 1] + blue * self.mixing[:, 2]


class Resize(nn.Module):
    """Antialiased bicubic resizing between two fixed sizes, as matrix products, which export anywhere.

    With `zoom`, the image is enlarged by that much more, and its centre is kept.
    """

    rows: Tensor
    columns: Tensor

    def __init__(self, source: tuple[int, int], target: tuple[int, int], zoom: float = 1.0) -> None:
        super().__init__()
        self.is_identity = tuple(source) == tuple(target) and zoom == 1
        for name, old, new in zip(("rows", "columns"), source, target, strict=True):
            margin = round(new * (zoom - 1) / 2)
            matrix = interpolate(torch.eye(old)[None, None], (new + 2 * margin, old), mode="bicubic", antialias=True)
            matrix = matrix[0, 0, margin : margin + new].clone()
            self.register_buffer(name, matrix if name == "rows" else matrix.T.contiguous(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return images if self.is_identity else self.rows @ (images @ self.columns)


class LocalContrast(nn.Module):
    """Subtract the local mean, then divide by the local spread where it is above the image's average."""

    window: Tensor

    def __init__(self, channels: int, size: int = 7, sigma: float = 1.75) -> None:
        super().__init__()
        gaussian = torch.exp(-((torch.arange(size) - size // 2) ** 2) / (2 * sigma**2))
        window = torch.outer(gaussian, gaussian).repeat(1, channels, 1, 1)
        self.register_buffer("window", window / window.sum(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        def local_mean(x: Tensor) -> Tensor:
            return conv2d(pad(x, [self.window.shape[-1] // 2] * 4, "replicate"), self.window)

        with torch.autocast(images.device.type, enabled=False):
            centred = images - local_mean(images)
            spread = (local_mean(centred**2) + 1e-8).sqrt()
            return centred / torch.maximum(spread, spread.mean((1, 2, 3), keepdim=True))
