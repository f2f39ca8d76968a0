"""One kind of feature a file. Each defines a `FeatureSource`, and is found without being listed anywhere."""
