"""Read DATA into a `DatasetManifest`: its images with their labels, splits, folds and groups.

Each layout has one reader: `class_directories`, `table`, `pattern`, `arrays` and `named`. `factory` chooses
one by the type of DATA, and `selection` by a directory's contents. Where two readings fit, they raise `InputError`.
"""

from ondelet.data.readers.factory import Data, describe_sources, discover_dataset, discover_images
from ondelet.data.readers.manifest import DatasetManifest
from ondelet.data.readers.options import DataOptions

__all__ = ["Data", "DataOptions", "DatasetManifest", "describe_sources", "discover_dataset", "discover_images"]
