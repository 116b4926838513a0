"""Builders lay out what users have as a `Draft`, which `assemble` then checks and stores."""
