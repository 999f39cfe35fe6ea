"""Monte Carlo simulation studies."""

import importlib

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# `run` is a function and a subpackage. Python binds the subpackage's name once, on its first import.
importlib.import_module(f"{__name__}.run")
del globals()["run"]
