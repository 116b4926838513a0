"""Ready-made worlds: mazes, their files and routes, and the gallery's catalogue."""
