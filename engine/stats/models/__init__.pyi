from .causal import CausalModel as CausalModel
from .quantiles import InverseCDF as InverseCDF
from .quantiles import inverse_cdf as inverse_cdf
