# @package _global_
study: g_computation
replications: 2000
sweep:
  degree: [0, 1]
