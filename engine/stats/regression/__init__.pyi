from .linear import WLSFit as WLSFit
from .linear import wls as wls
