"""Hydra configuration: the defaults, the built-in experiments and the backends."""
