"""Decide from the training images which augmentations leave their labels alone."""
