"""Share a model's states among MPI ranks."""
