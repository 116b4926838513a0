"""Mazes: their drawings, their models, and the routes that policies take through them."""
