"""From what is on disk to tensors: discovery, decoding, retakes, splits and preprocessing."""
