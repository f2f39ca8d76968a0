"""Scattering features in a scikit-learn pipeline, with a grid search over J."""

from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ondelet.sklearn import ScatteringTransformer

digits = load_digits()
pipeline = make_pipeline(ScatteringTransformer(), StandardScaler(), RidgeClassifier(10))
search = GridSearchCV(pipeline, {"scatteringtransformer__J": [1, 2]})
search.fit(digits.images[:1200], digits.target[:1200])
print(search.best_params_, f"Test accuracy {search.score(digits.images[1200:], digits.target[1200:]):.0%}")
