"""Learn a vector for an ARC task's rule, answer the task, and find the known rules it resembles.

`__init__.pyi` lists the public names, and docs/api.md describes them. Each is imported on first
use, so that what needs no torch starts at once.
"""

import lazy_loader

__version__ = "0.4.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
