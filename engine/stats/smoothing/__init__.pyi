from .bandwidths import BandwidthChoice as BandwidthChoice
from .bandwidths import select_bandwidth as select_bandwidth
from .local import kernel_smooth as kernel_smooth
from .strata import StratumMeans as StratumMeans
from .strata import stratum_means as stratum_means
