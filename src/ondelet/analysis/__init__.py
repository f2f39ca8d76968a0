"""What a model has learned: spectra, reconstructions, plots and the report."""
