"""Models too large to write down: compiled rules, solves without a table, checkpoints and MPI."""
