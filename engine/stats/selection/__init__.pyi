from .chosen import SelectedFit as SelectedFit
from .steps import StepwiseFit as StepwiseFit
from .steps import stepwise as stepwise
from .subsets import Subsets as Subsets
from .subsets import best_subsets as best_subsets
