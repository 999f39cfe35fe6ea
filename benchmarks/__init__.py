"""Times mcstudy beside its peers: `python -m benchmarks`."""
