"""The classical algorithms of dynamic programming, sweep by sweep.

They follow chapter 4 of Sutton and Barto, "Reinforcement Learning: An Introduction", and stop as printed, once a
sweep changes no value by `theta`. That proves nothing about the error: for an answer to rely on, use `mdpkit.solve`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
