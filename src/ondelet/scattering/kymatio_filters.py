"""A layer's filters under Kymatio's attribute names: dicts whose `levels` hold a spectrum for each grid."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ondelet.scattering.plan import fft_frequencies
from ondelet.scattering.signals.transform import Transform1D

Spectrum = NDArray[np.float64]


def of_signals(transform: Transform1D, phi: Spectrum, psi1: Spectrum, psi2: Spectrum) -> dict[str, Any]:
    """`phi_f`, `psi1_f` and `psi2_f`."""

    def entry(spectrum: Spectrum, xi: float, sigma: float, j: int, coarsest: int) -> dict[str, Any]:
        levels = range(min(coarsest + 1, len(spectrum).bit_length()))
        spectra = [spectrum.reshape(2**k, -1).sum(0) * transform.get_filter_gain(k) for k in levels]
        return {"levels": spectra, "xi": xi, "sigma": sigma, "j": j}

    first, second = transform.bank(1), transform.bank(2)
    psi1_f = [entry(spectrum, *wavelet, wavelet.j, 0) for spectrum, wavelet in zip(psi1, first, strict=True)]
    psi2_f = []
    for spectrum, wavelet in zip(psi2, second, strict=True):
        coarsest_parent = max((parent.j for parent in first if parent.j < wavelet.j), default=0)
        psi2_f.append(entry(spectrum, *wavelet, wavelet.j, coarsest_parent))
    coarsest = min(max(first[-1].j, second[-1].j), transform.window_scale)
    phi_f = entry(phi, *transform.lowpass, transform.window_scale, coarsest)
    return {"phi_f": phi_f, "psi1_f": psi1_f, "psi2_f": psi2_f}


def of_images(phi: Spectrum, psi: Spectrum) -> dict[str, Any]:
    """`phi` and `psi`."""

    def crop(spectrum: Spectrum, level: int) -> Spectrum:
        rows, columns = (fft_frequencies(side >> level).numpy() for side in spectrum.shape)
        return spectrum[rows[:, None], columns]

    J, wavelets = len(psi), []
    for j, theta in np.ndindex(psi.shape[:2]):
        levels = range(min(j + 1, max(J - 1, 1)))
        wavelets.append({"levels": [crop(psi[j, theta], k) for k in levels], "j": j, "theta": theta})
    return {"phi": {"levels": [crop(phi, k) for k in range(J)], "j": J}, "psi": wavelets}
