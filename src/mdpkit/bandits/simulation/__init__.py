"""Simulated play: the testbeds, the compiled loop, and comparisons over many runs."""
