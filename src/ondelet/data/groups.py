"""Link the images that must stay on one side of every split."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ondelet.data.samples import ImageInfo, Indices, Sample


def find_groups(samples: Sequence[Sample], info: ImageInfo, retake_pairs: Indices | None = None) -> Indices:
    """One index for all the images that are linked by being copies, by being retakes or by a group's name."""
    pictures = np.unique(info.fingerprints, return_inverse=True)[1]
    return merge_named_groups(pictures, [sample.group for sample in samples], retake_pairs)


def merge_named_groups(groups: Indices, names: Sequence[str], pairs: Indices | None = None) -> Indices:
    """Merge the groups of images that share a non-empty name, or that are a column of `pairs`."""
    # The graph's nodes are the groups and, from `group_count` on, the names.
    group_count = int(groups.max()) + 1
    named_rows = [row for row, name in enumerate(names) if name]
    name_indices = np.unique([names[row] for row in named_rows], return_inverse=True)[1]
    edges = np.stack([groups[named_rows], group_count + name_indices])
    if pairs is not None:
        edges = np.concatenate([edges, groups[pairs]], 1)
    graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(group_count + len(names),) * 2)
    merged: Indices = connected_components(graph, directed=False)[1][groups].astype(np.int64)
    return merged


def count_groups_by_class(labels: Indices, groups: Indices, class_count: int = 0) -> Indices:
    distinct = np.unique(np.stack([labels, groups]), axis=1)
    return np.bincount(distinct[0], minlength=class_count)


def hash_names(names: Iterable[str]) -> NDArray[np.int64]:
    """A run stores these instead of its groups' names, which may identify patients."""
    digests = b"".join(hashlib.sha256(name.encode(errors="replace")).digest()[:8] for name in names)
    return np.frombuffer(digests, ">i8").astype(np.int64)
