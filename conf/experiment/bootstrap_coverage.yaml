# @package _global_
study: bootstrap_coverage
replications: 2000
sweep:
  scheme: [pairs, residual, x_and_residual, wild, parametric]
