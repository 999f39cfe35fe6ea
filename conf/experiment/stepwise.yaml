# @package _global_
study: stepwise
replications: 10000
sweep:
  direction: [forward, backward, both]
  criterion: [F, LRT, Wald, AIC, BIC]
