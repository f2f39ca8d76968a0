"""Draw the pictures of filters and coefficients: python docs/make_pictures.py"""

from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import interpolate

import ondelet
from ondelet.analysis import plots
from ondelet.torch import Scattering1D

here = Path(__file__).parent / "pictures"
here.mkdir(exist_ok=True)
plots.plot_filter_bank(ondelet.Scattering2D(3)).savefig(here / "filters.png", dpi=80)

with np.load(Path(ondelet.__file__).parent / "data" / "sample" / "fashion-mnist.npz") as sample:
    sandal = torch.from_numpy(sample["x_train"][sample["y_train"] == 5][0]) / 255
image = interpolate(sandal[None, None], 64, mode="bicubic")[0, 0]
plots.plot_coefficients(image, ondelet.Scattering2D(3, oversampling=2)).savefig(here / "coefficients.png", dpi=80)

t = np.arange(16000) / 8000
chirp = np.sin(2 * np.pi * 100 * 2 ** (2 * t)) * np.exp(-(((t - 0.7) / 0.35) ** 2))
tremolo = np.sin(2 * np.pi * 2000 * t) * (1 + np.sin(2 * np.pi * 40 * t)) * np.exp(-(((t - 1.5) / 0.2) ** 2)) / 2
layer = Scattering1D(8, Q=8, oversampling=1, sample_rate=8000)
plots.plot_coefficients(chirp + tremolo, layer).savefig(here / "signal.png", dpi=80)
