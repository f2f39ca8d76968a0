import pickle

import numpy as np
import oracle
import pytest
from pictures import striped_set, stripes
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from ondelet.sklearn import ScatteringClassifier, ScatteringTransformer


def test_rows_are_the_coefficients_in_any_layout():
    x = np.random.default_rng(0).random((4, 3, 8, 12))
    want = oracle.scattering(x, 2, 2).reshape(4, -1)
    transformer = ScatteringTransformer(2, (3, 8, 12), L=2)
    for layout in (x, x.transpose(0, 2, 3, 1), x.reshape(4, -1)):
        np.testing.assert_allclose(transformer.fit_transform(layout), want, atol=1e-6)
    assert transformer.get_feature_names_out()[[0, -1]].tolist() == ["c0_y0x0", "c2_j0t1_j1t1_y1x2"]


def test_a_grid_search_really_changes_the_transform():
    images, labels = striped_set(9, angles={"a": np.pi / 4, "b": -np.pi / 4})
    pipeline = make_pipeline(ScatteringTransformer(global_average=True, log=True), RidgeClassifier())
    search = GridSearchCV(pipeline, {"scatteringtransformer__L": [2, 4]}, cv=3).fit(images, labels)
    blind, seeing = search.cv_results_["mean_test_score"]  # two angles cannot tell the diagonals apart
    assert blind < 0.85 and seeing == 1


def test_the_classifier_fits_clones_and_pickles():
    (images, labels), (new_images, new_labels) = striped_set(4), striped_set(3, seed=1)
    classifier = pickle.loads(pickle.dumps(clone(ScatteringClassifier()).fit(images, labels)))
    assert classifier.score(new_images, new_labels) == 1
    fixed = ScatteringClassifier(J=1, pooling="mean").fit(images.reshape(12, -1), labels)
    assert {block[2:] for block in fixed.run_.model.models[0].blocks} == {(1, "mean")}


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(12), 4)
    # Each part has a look of its own, and a label that has nothing to do with it.
    images = np.stack([stripes(group * np.pi / 12, rng) for group in groups])
    labels, new = (
        np.array([0, 1, 1, 0, 1, 0, 1, 0, 0, 1, 0, 1])[groups],
        np.stack([stripes(angle, rng) for angle in np.arange(12) * np.pi / 12]),
    )
    leaky, honest = (ScatteringClassifier().fit(images, labels, given) for given in (None, groups))
    assert honest.predict_proba(new).max(1).mean() < 0.7 < leaky.predict_proba(new).max(1).mean()


class AnyRowIsAnImage:
    """The checks feed rows of a few numbers; this makes each an image, and leaves all else alone."""

    def _images(self, X, reset):
        weights = np.random.default_rng(0).normal(size=(X.shape[1], 16))
        return super()._images((X.astype(float)[:, :, None] * weights).sum(1), reset)


class Transformer(AnyRowIsAnImage, ScatteringTransformer):
    pass


class Classifier(AnyRowIsAnImage, ScatteringClassifier):
    pass


@pytest.mark.parametrize("estimator", [Transformer(J=1, L=2), Classifier(J=1, pooling="halves")], ids=type)
def test_estimator_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
