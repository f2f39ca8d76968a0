"""Launch every Triton kernel, forward and backward, on shapes that leave its blocks partly masked.

`run.py` runs this under compute-sanitizer.
"""

import torch
from device import compute_relative_error, create_parser, describe_device
from timing import forward_and_backward

from ondelet import Scattering2D

CASES = [
    ((3, 9, 13), {"J": 2, "L": 2}),
    ((5, 32, 32), {"J": 2}),
    ((1, 97, 130), {"J": 2, "L": 3}),  # a prime factor above the largest radix, so cuFFT
    ((2, 112, 72), {"J": 3, "L": 5}),
    ((3, 16, 24), {"J": 2, "L": 4, "border": "periodic", "global_average": True}),
]


def main():
    device = create_parser(__doc__).parse_args().device
    print(describe_device(device))
    for shape, options in CASES if device == "cuda" else CASES[:1]:
        x = torch.rand(shape, generator=torch.Generator().manual_seed(0))
        actual = forward_and_backward(Scattering2D(backend="triton", **options), x.to(device)).cpu()
        expected = forward_and_backward(Scattering2D(backend="torch", **options), x.double())
        error = compute_relative_error(actual, expected)
        print(f"{shape}, {options}: gradient error {error:.0e}")
        assert error < 1e-5


if __name__ == "__main__":
    main()
