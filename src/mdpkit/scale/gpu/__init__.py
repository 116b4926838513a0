"""Sweep a rule on an NVIDIA GPU."""
