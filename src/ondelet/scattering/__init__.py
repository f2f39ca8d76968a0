"""The scattering transform: its plan, the back ends that run it, and the PyTorch layer."""
