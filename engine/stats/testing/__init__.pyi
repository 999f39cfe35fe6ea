from .counts import ChiSquareTest as ChiSquareTest
from .counts import chi_square_association as chi_square_association
from .counts import chi_square_fit as chi_square_fit
from .means import TTest as TTest
from .means import t_test as t_test
from .tabulation import count_table as count_table
from .variances import VarianceTest as VarianceTest
from .variances import variance_test as variance_test
