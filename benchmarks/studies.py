"""Timing a whole study through the command line."""

from benchmarks.commands import per_replication

__all__ = ["per_replication"]
