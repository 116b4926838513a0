"""Timings beside peer libraries. `python -m benchmarks` runs them all, and `python -m benchmarks.NAME` one."""
