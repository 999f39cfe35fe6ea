# @package _global_
study: prediction_error
replications: 20000
sweep:
  procedure:
    - split
    - parametric
    - two_level
    - posterior
    - posterior_normal
    - posterior_gamma
    - pairs
    - residual
    - x_and_residual
    - true_conditional
    - true_unconditional
