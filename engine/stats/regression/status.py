"""What became of a fit: the values of `.status`."""

from mcstudy.numeric.jit import inline

OK = 0

# No fit: every estimate is NaN, and one data set alone raises.
BAD_VALUES = 1  # not finite, a negative weight, or a response outside the family's range
NO_ROWS = 2  # no row has a positive weight
OUT_OF_RANGE = 3  # the square of a column overflows or underflows

# A fit with a caveat: one data set alone warns.
NO_RESIDUAL_DF = 4  # as many coefficients as rows, or a single cluster: standard errors are NaN
FULL_LEVERAGE = 5  # HC2 and HC3 divide by zero for the coefficients that rest on one row
NOT_CONVERGED = 6
SEPARATED = 7  # the likelihood has no maximum: some coefficients run off to infinity
NOT_COUNTS = 8  # a binomial or Poisson response is fractional


@inline
def failed(status: float) -> bool:
    return OK < status <= OUT_OF_RANGE
