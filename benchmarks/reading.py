"""DATA as `train` reads it, for the benchmarks that go on from there."""

from ondelet.data.readers import discover_dataset
from ondelet.data.scanning import scan_images


def read_data(data, **options):
    return scan_images(discover_dataset(data).samples, **options)
