# @package _global_
study: panel_net
replications: 100
sweep:
  penalty: [0.01, 0.1, 0.3, 1]
scenarios:
  - {signal: 1}
  - {signal: 4}
