# @package _global_
study: robust_se
replications: 25000
sweep:
  sigma: [0.5, 0.85, 1]
