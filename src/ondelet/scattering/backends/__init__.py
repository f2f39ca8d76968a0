"""Each back end runs a whole plan and knows no wavelet formula."""
