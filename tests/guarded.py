"""Memory that shows when a kernel reads or writes outside it."""

import numpy as np
import torch

GUARD = 1024
NAN = 0x7FF80000  # in float32 and in float64; each zone adds its own number


class Guarded:
    """Hands out memory that is NaN throughout and has NaN zones round it."""

    def __init__(self):
        self.rooms = []

    def floats(self, *shape, dtype=torch.float32):
        size = int(np.prod(shape)) * dtype.itemsize // 4
        self.rooms.append(torch.full((size + 2 * GUARD,), NAN + len(self.rooms), dtype=torch.int32))
        return self.rooms[-1][GUARD:-GUARD].view(dtype).view(shape)

    def bytes(self, size):
        return self.floats(size // 4).numpy().view(np.uint8)

    def intact(self):
        zones = (torch.cat([room[:GUARD], room[-GUARD:]]) for room in self.rooms)
        return all((zone == NAN + mark).all() for mark, zone in enumerate(zones))
