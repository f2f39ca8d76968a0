"""Infer groups, such as videos or patients, from a part of the file name that similar images share."""
