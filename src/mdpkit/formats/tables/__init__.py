"""Tables of models, rewards, policies and logs.

Every source becomes a grid of cells (`grids/`). `header` finds which column is which, `records` reads those columns as
labels and numbers, and `models`, `rewards`, `policies` and `logs` give them their meaning. `writer` writes any table.
"""
