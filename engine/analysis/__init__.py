"""Measures, comparisons, tables, plots and the report, on any table of replications."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
