"""Networks that take images and return class scores."""
