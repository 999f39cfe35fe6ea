"""One module of timings for each part of the product."""
