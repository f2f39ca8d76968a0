"""Recognise spoken digits from speakers never heard: python examples/spoken_digits.py RECORDINGS

RECORDINGS is a folder of WAV files named DIGIT_SPEAKER_TAKE.wav, as in the Free Spoken Digit Dataset
(Zohar Jackson and others, CC BY-SA 4.0): github.com/Jakobovski/free-spoken-digit-dataset

Scattering and a log-mel spectrogram get the same recordings, pooling and classifier.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.io import wavfile
from scipy.signal import spectrogram
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from ondelet.sklearn import Scattering1D

LENGTH = 8192  # about a second
PARTS = 4  # of a recording, each averaged over time


def read(file):
    """The recording at a peak of 1, with the middle of its energy in the middle of LENGTH samples."""
    rate, samples = wavfile.read(file)
    samples = samples.astype(np.float32) - samples.mean(dtype=np.float32)
    middle = round(np.average(np.arange(len(samples)), weights=samples**2))
    return rate, np.pad(samples / abs(samples).max(), LENGTH // 2)[middle : middle + LENGTH]


def mel_spectrogram(signals, rate, bands=40):
    frequencies, _, power = spectrogram(signals, rate, "hann", nperseg=256, noverlap=128)
    edges = 700 * np.expm1(np.linspace(0, np.log1p(rate / 2 / 700), bands + 2))
    triangles = np.array([np.interp(frequencies, edges[band : band + 3], [0, 1, 0]) for band in range(bands)])
    return np.sqrt(triangles @ power)


def log_and_pool(rows, channels):
    """Flattened (channels, time) → the mean logarithm of each channel in each part of the recording."""
    maps = abs(rows.reshape(len(rows), channels, -1))
    logs = np.log(maps / maps.max((1, 2), keepdims=True) + 1e-3)
    return np.hstack([part.mean(2) for part in np.array_split(logs, PARTS, 2)])


files = sorted(Path(sys.argv[1]).glob("*_*_*.wav")) if len(sys.argv) == 2 else []
if not files:
    sys.exit(__doc__)
digits, speakers, _ = zip(*(file.stem.split("_") for file in files), strict=True)
rates, signals = zip(*map(read, files), strict=True)
if len(set(rates)) > 1:
    sys.exit(f"The recordings must share one sample rate, not {sorted(set(rates))}.")

scattering = Scattering1D(J=8, shape=LENGTH, Q=8, sample_rate=rates[0])
front_ends = {
    "Scattering": (scattering, scattering.output_size()),
    "Log-mel": (FunctionTransformer(mel_spectrogram, kw_args={"rate": rates[0]}), 40),
}
for name, (front_end, channels) in front_ends.items():
    # These steps learn nothing, so they can run once, before the split.
    pooling = FunctionTransformer(log_and_pool, kw_args={"channels": channels})
    features = make_pipeline(front_end, pooling).fit_transform(np.stack(signals))
    classifier = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(-1, 4, 6)))
    scores = cross_val_score(classifier, features, digits, groups=speakers, cv=LeaveOneGroupOut())
    print(f"{name}: {scores.mean():.1%} on a held-out speaker ({scores.min():.1%} to {scores.max():.1%})")
