"""`ondelet.torch`, `ondelet.numpy` and `ondelet.sklearn` give one transform three ways."""

import inspect
import pickle

import numpy as np
import pytest
import torch
from pictures import striped_set
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import ondelet.numpy
import ondelet.sklearn
import ondelet.torch
from ondelet import InputError

# Each transform's arguments, and the shape of one signal.
CASES = {
    "Scattering1D": ({"J": 3, "Q": 2}, (100,)),
    "Scattering2D": ({"J": 2, "L": 2}, (8, 12)),
    "HarmonicScattering3D": ({"J": 1, "L": 1}, (4, 6, 5)),
}
every_transform = pytest.mark.parametrize("name", ondelet.torch.__all__)


def build(frontend, name, /, **options):
    arguments, shape = CASES[name]
    return getattr(frontend, name)(**{"shape": shape, **arguments, **options})


def signals(name, *leading, dtype=np.float32):
    return np.random.default_rng(0).random((*leading, *CASES[name][1])).astype(dtype)


@every_transform
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_front_ends_agree(name, dtype):
    x = signals(name, 3, 2, dtype=dtype)
    want = build(ondelet.torch, name)(torch.from_numpy(x)).numpy()
    transformer = build(ondelet.sklearn, name, backend="numpy")
    for got in (build(ondelet.numpy, name, backend="numpy", frontend="numpy")(x), transformer.scattering(x)):
        np.testing.assert_array_equal(got, want, strict=True)
    for rows in (transformer.transform(x), transformer.predict(x.reshape(3, -1))):
        np.testing.assert_array_equal(rows, want.reshape(3, -1), strict=True)


@every_transform
def test_any_real_array_is_taken(name):
    transform, x = build(ondelet.numpy, name), (signals(name, 1) * 255).round()
    read_only = np.broadcast_to(x, x.shape)
    for same in (x.astype(np.uint8), x.astype(">f4"), np.asfortranarray(x), x[::-1], read_only):
        np.testing.assert_array_equal(transform(same), transform(x), strict=True)
    for wrong in (x + 0j, None):
        with pytest.raises(TypeError, match="real numbers"):
            transform(wrong)


@every_transform
def test_scikit_learn_takes_the_layers_arguments(name):
    def defaults(frontend):
        parameters = inspect.signature(getattr(frontend, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters if p.name != "frontend" and p.kind != p.VAR_KEYWORD]

    assert defaults(ondelet.sklearn) == defaults(ondelet.torch)


@every_transform
def test_copies_transform_alike_without_fitting(name):
    x, transformer, transform = signals(name, 2), build(ondelet.sklearn, name), build(ondelet.numpy, name)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(transform))(x), transform(x))
    for copy in (clone(transformer), pickle.loads(pickle.dumps(transformer)), make_pipeline(transformer)):
        np.testing.assert_array_equal(copy.transform(x), transformer.transform(x))
    assert transformer.paths == transform.paths == build(ondelet.torch, name).paths


@every_transform
def test_parameters_that_are_set_after_use_take_effect(name):
    x, transformer = signals(name, 2), build(ondelet.sklearn, name).fit()
    want = build(ondelet.sklearn, name, max_order=1).transform(x)
    np.testing.assert_array_equal(transformer.set_params(max_order=1).transform(x), want, strict=True)


def test_attributes_are_the_layers_with_arrays_for_tensors():
    transform, x = build(ondelet.numpy, "Scattering2D"), signals("Scattering2D", 2)
    y, wavelets = transform(x), transform.wavelets()
    assert isinstance(wavelets, np.ndarray) and "paths" in dir(transform) and not hasattr(transform, "cuda")
    np.testing.assert_allclose(build(ondelet.numpy, "Scattering2D", wavelets=wavelets)(x), y, atol=1e-6)
    transform.out_type = "list"
    np.testing.assert_array_equal(transform(x)[3]["coef"], y[:, 3], strict=True)


def test_a_grid_search_changes_the_transform():
    images, labels = striped_set(9, angles={"a": np.pi / 4, "b": -np.pi / 4})
    pipeline = make_pipeline(ondelet.sklearn.Scattering2D(2, global_average=True), RidgeClassifier())
    search = GridSearchCV(pipeline, {"scattering2d__L": [2, 4]}, cv=3).fit(images, labels)
    blind, seeing = search.cv_results_["mean_test_score"]  # two angles cannot tell the diagonals apart
    assert blind < 0.85 and seeing == 1


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({}, (2, 95), "whole signals"),
        ({}, (2, 12, 8), r"\(8, 12\)"),
        ({"shape": None}, (2, 96), "give `shape`"),
        ({"out_type": "list"}, (2, 96), "out_type='array'"),
    ],
)
def test_rows_that_cannot_be_transformed_are_refused(options, shape, message):
    with pytest.raises(InputError, match=message):
        build(ondelet.sklearn, "Scattering2D", **options).transform(np.zeros(shape, np.float32))
