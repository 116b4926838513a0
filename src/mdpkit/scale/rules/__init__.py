"""Compile a user's rule, check all its rows, and store them or generate them on demand."""
