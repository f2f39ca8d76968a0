"""The spoken-digits example and the 1-D plots, on sounds that the tests make."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.io import wavfile

import ondelet.numpy
from ondelet import InputError
from ondelet.analysis.plots import plot_coefficients, plot_filter_bank
from ondelet.torch import Scattering1D

RATE = 8000


def test_spoken_digits_are_told_apart_across_speakers(tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    for digit, speaker, take in np.ndindex(3, 3, 3):
        t = np.arange(rng.integers(3000, 9000)) / RATE
        pitch = 300 * 2**digit * (1 + 0.02 * speaker)
        sound = np.sin(2 * np.pi * pitch * t * (1 + 0.25 * t / t[-1])) * np.hanning(len(t)) + 0.01 * rng.normal(
            size=len(t)
        )
        wavfile.write(tmp_path / f"{digit}_speaker{speaker}_{take}.wav", RATE, (9000 * sound).astype(np.int16))
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path)])
    runpy.run_path(str(Path(__file__).parent.parent / "examples" / "spoken_digits.py"))
    scores = dict(re.findall(r"(\S+): ([\d.]+)%", capsys.readouterr().out))
    assert scores.keys() == {"Scattering", "Log-mel"} and min(map(float, scores.values())) >= 90


def test_a_tone_is_drawn_at_its_time_and_frequency():
    t = np.arange(RATE) / RATE
    burst = np.sin(2 * np.pi * 1000 * t) * np.exp(-(((t - 0.7) / 0.05) ** 2))
    _, first, second, *_ = plot_coefficients(burst, ondelet.numpy.Scattering1D(7, Q=8, sample_rate=RATE)).axes
    (mesh,) = first.collections
    row, column = np.unravel_index(mesh.get_array().argmax(), mesh.get_array().shape)
    (start, high), (stop, low) = mesh.get_coordinates()[[row, row + 1], [column, column + 1]]
    assert start <= 0.7 <= stop and low <= 1000 <= high
    labels = first.get_ylabel(), second.get_ylabel(), second.get_xlabel()
    assert labels == ("frequency, Hz", "modulation rate, Hz", "time, s")


def test_silence_is_drawn_in_samples_without_a_rate():
    _, first, _colour_bar = plot_coefficients(np.zeros(64), Scattering1D(2)).axes
    assert (first.get_xlabel(), first.get_ylabel()) == ("time, samples", "frequency, cycles a sample")


def test_wavelets_peak_at_their_paths_frequencies():
    layer = Scattering1D(6, Q=8, sample_rate=RATE)
    *wavelets, _lowpass = plot_filter_bank(layer).axes[0].lines
    peaks = [line.get_xdata()[line.get_ydata().argmax()] for line in wavelets]
    assert peaks == pytest.approx([path.frequency[0] for path in layer.paths if path.order == 1], rel=0.02)


def test_plots_name_what_they_cannot_draw():
    with pytest.raises(InputError, match="one signal"):
        plot_coefficients(np.zeros((2, 64)), Scattering1D(2))
    with pytest.raises(InputError, match="out_type='array'"):
        plot_coefficients(np.zeros(64), Scattering1D(2, out_type="list"))
