"""Orthonormal wavelets whose filters are learned."""
