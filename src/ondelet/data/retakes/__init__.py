"""Find retakes: one scene at another exposure, shifted, cropped a little, resized, recompressed, flipped or turned."""
