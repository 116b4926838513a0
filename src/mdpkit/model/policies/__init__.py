"""Policies: the one form that mdpkit works with, and the many that users give."""
