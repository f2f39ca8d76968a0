"""Fit classifiers. `linear` and `network` know nothing of each other; the files beside them use both."""
