defaults:
  - _self_
  - backend: local
  - experiment: null

study: null
replications: 1000
seed: 0
jobs: null # the cores that this process may use
out: null # results/<study>
methods: null # all
timeout: null # seconds for one call
shard: null # such as 3/20
until:
  measure: null
  mcse: null
  min: 200
  max: 1000000

params: {}
sweep: {}
scenarios: null
