name: dask
address: null # of a scheduler; without one, a cluster is started on this machine
wait: 300 # seconds to wait while no worker is at work
