"""The linear learner on images in memory."""

import numpy as np

from ondelet.data.readers import discover_dataset
from ondelet.data.scanning import scan_images
from ondelet.data.splits import split_dataset
from ondelet.features.source import FeatureRequest
from ondelet.training.linear.learner import LinearLearner, linear_preprocessing


def split_of(data, *arguments, **options):
    return split_dataset(*scan_images(discover_dataset(data).samples), *arguments, **options)


def learner_for(images, labels):
    split = split_of((images, labels))
    request = FeatureRequest(linear_preprocessing(split.train.info), split.train.info)
    return LinearLearner(split.train, len(split.class_names), request)


def ensemble_for(images, labels):
    return learner_for(images, labels).learners["scat-linear"].search(np.arange(len(labels)))
