"""Declaring a study: its functions, parameters, outputs and code."""
