"""Learn from samples alone, simulate policies, and compare both with the exact answer."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
