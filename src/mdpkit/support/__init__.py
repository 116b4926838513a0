"""What every package may use, and none of it about decisions: arrays, the compiler, threads, files and errors."""
