# @package _global_
study: sur_selection
replications: 2000
sweep:
  n: [30, 50]
  s: [0.1, 2]
