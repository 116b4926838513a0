"""Solving a known model: objectives, reductions, methods and the certificate."""
