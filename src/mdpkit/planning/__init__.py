"""Solving a known model: objectives reduce it, methods propose an answer, and the certificate decides."""
