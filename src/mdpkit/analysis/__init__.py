"""Questions that are answered with the help of `solve` and `evaluate`."""
