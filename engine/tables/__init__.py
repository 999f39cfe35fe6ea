"""The user's own table as a study's input."""

from mcstudy.tables.reading import read_table

__all__ = ["read_table"]
