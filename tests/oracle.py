"""Scattering from its definition, in float64: slow, obvious, and sharing no code with the package."""

import numpy as np


def gabor(shape, sigma, theta, xi, slant):
    total = np.zeros(shape, complex)
    for down in range(-2, 3):
        for right in range(-2, 3):
            u = np.arange(shape[0])[:, None] + down * shape[0]
            v = np.arange(shape[1])[None, :] + right * shape[1]
            a = u * np.cos(theta) + v * np.sin(theta)
            b = -u * np.sin(theta) + v * np.cos(theta)
            total += np.exp(-(a**2 + slant**2 * b**2) / (2 * sigma**2) + 1j * xi * a)
    return total * slant / (2 * 3.1415 * sigma**2)


def morlet(shape, j, l, L):
    sigma, theta, slant = 0.8 * 2**j, (int(L / 2 - 1) - l) * np.pi / L, 4 / L
    wave, envelope = (gabor(shape, sigma, theta, 3 * np.pi / 4 / 2**j, slant), gabor(shape, sigma, theta, 0, slant))
    return wave - wave.sum() / envelope.sum() * envelope


def convolve(x, spectrum):
    """On a grid coarser than the filter's, the spectrum is cropped."""
    rows, columns = (np.rint(np.fft.fftfreq(n) * n).astype(int) for n in x.shape[-2:])
    return np.fft.ifft2(np.fft.fft2(x) * spectrum[np.ix_(rows, columns)])


def scattering(x, J, L=8, max_order=2, oversampling=0, border="reflect"):
    x = np.asarray(x, np.float64)
    if border == "reflect":
        extra = [(side // 2**J + 2) * 2**J - side for side in x.shape[-2:]]
        x = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(e // 2, e - e // 2) for e in extra], "reflect")
    shape = x.shape[-2:]
    phi = np.fft.fft2(gabor(shape, 0.8 * 2 ** (J - 1), 0, 0, 1)).real
    psi = {(j, l): np.fft.fft2(morlet(shape, j, l, L)).real for j in range(J) for l in range(L)}

    def decimate(y, scale):
        step = 2 ** max(scale - oversampling, 0) * y.shape[-1] // shape[-1]
        return y[..., ::step, ::step]

    def output(u):
        s, margin = decimate(convolve(u, phi).real, J), 2**oversampling
        return s[..., margin:-margin, margin:-margin] if border == "reflect" else s

    first = {key: abs(decimate(convolve(x, wavelet), key[0])) for key, wavelet in psi.items()}
    channels = [output(x), *map(output, first.values())]
    if max_order == 2:
        for (j1, _), u in first.items():
            channels += [output(abs(decimate(convolve(u, psi[j2, l2]), j2))) for j2, l2 in psi if j2 > j1]
    return np.stack(channels, -3)


def bank_1d(J, Q):
    """(ξ, σ) of each wavelet, in cycles a sample."""
    floor, ratio = 0.1 / 2**J, 2 ** (-1 / Q)
    top = max(0.35, 1 / (1 + 2 ** (3 / Q)))
    width = (1 - ratio) / (1 + ratio) / np.sqrt(-2 * np.log(np.sqrt(0.5)))
    centres = [top * ratio**n for n in range(40 * Q) if top * ratio**n * width > floor]
    elbow = centres[-1] if centres else top * width
    return [(xi, xi * width) for xi in centres] + [(elbow * q / Q, floor) for q in range(Q - 1, 0, -1)]


def filter_1d(period, xi, sigma):
    """In time: a Gaussian times a wave, wrapped round the period, with zero mean and an L1 norm of 1."""
    laps = int(2 / sigma / period) + 1
    t = np.arange(-laps * period, laps * period).reshape(-1, period)
    envelope = np.exp(-2 * (np.pi * sigma * t) ** 2)
    wave, envelope = (envelope * np.exp(2j * np.pi * xi * t)).sum(0), envelope.sum(0)
    h = wave - wave.sum() / envelope.sum() * envelope if xi else envelope
    return h / abs(h).sum()


def scattering_1d(x, J, Q=1, T=None, max_order=2, oversampling=0):
    """A list with each path's coefficients. The whole padded signal is transformed at once."""
    x = np.asarray(x, np.float64)
    (Q1, Q2), length, window = (Q if isinstance(Q, tuple) else (Q, 1)), x.shape[-1], T or 2**J
    one_side = filter_1d(length, 0, 0.1 / window)[: length // 2]
    support = next((t + 1 for t in range(length // 2) if one_side[t:].sum() <= 1e-3), length // 2)
    period = 2 ** int(min(np.ceil(np.log2(length + 6 * support)), np.log2(3 * length - 2)))
    left = (period - length) // 2
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(left, period - length - left)], "reflect")

    def scale(xi, sigma):
        return int(-np.log2(min(xi + 5 * sigma, 0.5))) - 1

    def convolve_and_decimate(u, xi, sigma, j):
        before = period // u.shape[-1]
        after = 2 ** max((j if T == 0 else min(j, int(np.log2(window)))) - oversampling, 0)
        taps = before * filter_1d(period, xi, sigma)[::before]  # a Riemann sum: each sample stands for `before`
        return np.fft.ifft(np.fft.fft(u) * np.fft.fft(taps))[..., :: after // before]

    def output(u):
        s = u if T == 0 else convolve_and_decimate(u, 0, 0.1 / window, np.inf).real
        times = np.arange(0, period, period // s.shape[-1])
        return s[..., (left <= times) & (times < left + length)]

    first = [(scale(*psi), abs(convolve_and_decimate(padded, *psi, scale(*psi)))) for psi in bank_1d(J, Q1)]
    channels = [output(padded), *(output(u) for _, u in first)]
    for j1, u in first if max_order == 2 else ():
        later = [psi for psi in bank_1d(J, Q2) if scale(*psi) > j1]
        channels += [output(abs(convolve_and_decimate(u, *psi, scale(*psi)))) for psi in later]
    return channels


def worst_error_1d(got, want):
    """As `worst_path_error`, of arrays or of lists of paths."""
    got, want = (y if isinstance(y, list) else list(np.moveaxis(np.asarray(y), -2, 0)) for y in (got, want))
    got, want = ([np.asarray(p["coef"] if isinstance(p, dict) else p, np.float64) for p in y] for y in (got, want))
    assert [path.shape for path in got] == [path.shape for path in want]
    return np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(got, want, strict=True)])


def worst_path_error(got, want):
    """The largest of the paths' relative L2 errors, each over the whole batch."""
    got, want = (np.moveaxis(np.asarray(y, np.float64), -3, 0).reshape(y.shape[-3], -1) for y in (got, want))
    return (np.linalg.norm(got - want, axis=1) / np.linalg.norm(want, axis=1)).max()
