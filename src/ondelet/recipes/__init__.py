"""The papers' experiments as data, and the code that runs them."""
