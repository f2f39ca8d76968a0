"""Fit linear classifiers on feature sources: choose the features by cross-validation, then solve for the weights."""
