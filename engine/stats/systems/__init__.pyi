from .equations import SURFit as SURFit
from .equations import sur as sur
from .search import SURSearch as SURSearch
from .search import sur_search as sur_search
