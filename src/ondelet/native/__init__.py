"""Write vector kernels in Python, compile them for this processor, and run them on PyTorch's threads."""
