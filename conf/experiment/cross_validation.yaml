# @package _global_
study: cross_validation
replications: 5000
sweep:
  folds: [4, 5, 10]
