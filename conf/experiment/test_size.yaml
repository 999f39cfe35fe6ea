# @package _global_
study: test_size
replications: 50000
scenarios:
  - {effect: 0, sd: 1}
  - {effect: 0, sd: 0.5}
  - {effect: 0, sd: 2}
  - {effect: 0.8, sd: 1}
