"""The Bellman operator: its interface, and its form for a stored table. `scale/` has those for other sources."""
