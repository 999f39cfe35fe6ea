"""Monte Carlo simulation studies."""
