from .generalised import GLMFit as GLMFit
from .generalised import glm as glm
from .linear import WLSFit as WLSFit
from .linear import wls as wls
from .nested import nested_test as nested_test
