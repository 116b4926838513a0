"""Ways to solve the linear equations of one policy."""
