"""Timings beside peer libraries. Run one topic with `python -m benchmarks.NAME`."""
