"""Many wavelet packets at once, for small images: the front end of the multi-path network."""

import math

import torch
from torch import Tensor, nn

from ondelet.wavelets.filters import six_tap_filter
from ondelet.wavelets.neuron import WaveletNeuron, WaveletPacket
from ondelet.wavelets.transform import analyze_stacks


class WaveletPaths(nn.Module):
    """(N, C, H, W) → (N, paths · features): what `paths` packets of `levels` neurons give, in another order.

    The batch is the fastest axis, so that vectors are full however small the sub-bands get.

    Args:
        paths: The number of packets, each with 6-tap filters of its own.
        levels: The number of neurons in each.
        sigmoid: Whether a sigmoid follows every neuron.
    """

    def __init__(self, paths: int, levels: int = 3, sigmoid: bool = True) -> None:
        super().__init__()
        self.sigmoid = sigmoid
        self.angles = nn.Parameter(torch.empty(paths, levels, 2).uniform_(-math.pi, math.pi))  # α and β

    def features(self, channels: int, height: int, width: int) -> int:
        """The length of an output row, for images of this size."""
        paths, levels, _ = self.angles.shape
        return paths * channels * math.prod(-(-side // 2**levels) * 2**levels for side in (height, width))

    def forward(self, images: Tensor) -> Tensor:
        """(N, C, H, W) → (N, `features(C, H, W)`), in the type of the angles."""
        lows = six_tap_filter(*self.angles.unbind(-1))
        # After three sigmoids the signal is a few thousandths on top of 0.6, which bfloat16 would lose.
        with torch.autocast(images.device.type, enabled=False):
            x = images.to(lows.dtype).permute(2, 3, 1, 0).flatten(2).contiguous().expand(len(lows), -1, -1, -1)
            for low in lows.unbind(1):
                x = analyze_stacks(x, low, "periodization")
                x = (x.sigmoid_() if self.sigmoid else x).flatten(3)
        return x.reshape(self.features(*images.shape[1:]), images.shape[0]).T

    def packet(self, path: int) -> WaveletPacket:
        """A copy of one path as separate neurons, which can be inverted, plotted or handed to PyWavelets."""
        packet = WaveletPacket(
            self.angles.shape[1], alpha=0.0, beta=0.0, activation="sigmoid" if self.sigmoid else None
        )
        for neuron, (alpha, beta) in zip(packet.neurons, self.angles[path].detach(), strict=True):
            neuron.load_state_dict({"alpha": alpha, "beta": beta})
        return packet


def wavelet_angles(model: nn.Module) -> list[nn.Parameter]:
    """The angles of every wavelet in `model`."""
    wavelets = (module for module in model.modules() if isinstance(module, WaveletNeuron | WaveletPaths))
    return [parameter for module in wavelets for parameter in module.parameters()]
