# @package _global_
study: stratified
replications: 5000
sweep:
  n: [100, 500, 5000]
