"""Solid harmonic scattering of volumes, in plain PyTorch."""
