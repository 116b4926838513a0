"""Worlds on a grid: mazes, their files, and routes through them."""
