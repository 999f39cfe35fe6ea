# @package _global_
study: bandwidth
replications: 20000
sweep:
  h: linspace(1,30,10)
