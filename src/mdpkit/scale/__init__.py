"""Where sweeps run when a model is large: over a rule with no table, on a GPU, or on several machines."""
