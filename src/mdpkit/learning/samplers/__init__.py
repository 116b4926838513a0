"""Where samples come from: a model's table, or a live environment."""
