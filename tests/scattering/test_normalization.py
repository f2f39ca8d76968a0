"""The scale of 1-D coefficients, and its record in checkpoints, pickles and exports."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.base import clone
from torch import nn

from ondelet import Scattering1D


def create_model(**options):
    return nn.Sequential(Scattering1D(3, Q=2, **options), nn.Linear(8, 2))


@pytest.mark.parametrize("options", [{}, {"oversampling": 2}, {"T": 16}, {"T": 700}, {"T": 0}], ids=str)
def test_unit_tone_has_amplitude_one_half_in_every_band(options):
    layer = Scattering1D(7, Q=4, max_order=1, out_type="list", **options)
    # The wavelets of constant bandwidth, at the lowest frequencies, have a peak gain below 1.
    bands = [
        (k, path) for k, path in enumerate(layer.paths) if path.order and path.frequency[0] > 6 * path.bandwidth[0]
    ]
    frequencies = torch.tensor([path.frequency for _, path in bands], dtype=torch.float64)
    paths = layer(torch.cos(2 * torch.pi * frequencies * torch.arange(8192)))
    amplitudes = [paths[k]["coef"][tone].median() for tone, (k, _) in enumerate(bands)]
    assert len({path.j for _, path in bands}) >= 5
    np.testing.assert_allclose(amplitudes, 0.5, rtol=1e-3)


def test_second_order_measures_modulation_depth_at_any_carrier():
    layer, t = Scattering1D(11, Q=(1, 4)), torch.arange(2**15, dtype=torch.float64)
    paths = [(k, path) for k, path in enumerate(layer.paths) if path.order == 2 and path.n[0] < 4 and path.n[1] == 34]
    assert len(paths) == 4
    for channel, path in paths:
        carrier, modulation = (torch.cos(2 * torch.pi * frequency * t) for frequency in path.frequency)
        y = layer(carrier * (1 + 0.4 * modulation))
        assert y[channel].median() / y[1 + path.n[0]].median() == pytest.approx(0.4 / 2, rel=0.02)


@pytest.mark.parametrize("normalization", ["amplitude", "kymatio-0.3"])
def test_checkpoint_restores_its_normalization(normalization):
    saved, x = create_model(normalization=normalization), torch.rand(64)
    checkpoint = safetensors.torch.load(safetensors.torch.save(saved.state_dict()))
    for model in (create_model(), create_model(normalization=normalization)):
        model.load_state_dict(checkpoint)
        assert model[0].normalization == normalization and torch.equal(model(x), saved(x))


@pytest.mark.parametrize("strict", [True, False])
def test_checkpoint_without_a_record_requires_the_argument(strict):
    checkpoint = nn.Sequential(nn.Identity(), nn.Linear(8, 2)).state_dict()
    for model in (create_model(), copy.deepcopy(create_model()), pickle.loads(pickle.dumps(create_model()))):
        with pytest.raises(RuntimeError, match=r"Scattering1D '0'.*normalization='kymatio-0\.3'"):
            model.load_state_dict(checkpoint, strict)
    for normalization in ("amplitude", "kymatio-0.3"):
        constructed, assigned = create_model(normalization=normalization), create_model()
        assigned[0].normalization = normalization
        for model in (constructed, assigned):
            assert model.load_state_dict(checkpoint, strict).missing_keys == []
            assert model[0].normalization == normalization


def test_checkpoint_that_contradicts_the_argument_is_refused():
    with pytest.raises(RuntimeError, match=r"has normalization='amplitude'.*given normalization='kymatio-0\.3'"):
        create_model(normalization="kymatio-0.3").load_state_dict(create_model().state_dict(), strict=False)


def test_released_pickles_and_exports_keep_their_scale():
    layer, on_arrays, transformer = pickle.loads(Path(__file__).with_name("signals-0.1.pickle").read_bytes())
    reference, x = Scattering1D(3, 64, 2, normalization="kymatio-0.3"), torch.rand(2, 64)
    expected = reference(x)
    assert not torch.allclose(expected, Scattering1D(3, 64, 2)(x))
    assert torch.equal(layer(x), expected) and repr(layer) == repr(reference)
    np.testing.assert_array_equal(on_arrays(x.numpy()), expected)
    for each in (transformer, clone(transformer), pickle.loads(pickle.dumps(transformer))):
        np.testing.assert_array_equal(each.transform(x.numpy()), expected.flatten(1))
    layer.max_order = 1
    assert layer.normalization == "kymatio-0.3"

    exported_fields = {"J": 3, "Q": [2, 1], "T": None, "max_order": 2, "average": True, "oversampling": 0}
    assert torch.equal(torch.ops.ondelet.scatter(x, json.dumps(exported_fields), "auto"), expected)
