# @package _global_
study: smoothers
replications: 300
sweep:
  knots: [5, 25]
scenarios:
  - {curve: expit, n: 500, noise: 0.03}
  - {curve: expit, n: 500, noise: 0.001}
  - {curve: bumps, n: 101, noise: 0.8}
