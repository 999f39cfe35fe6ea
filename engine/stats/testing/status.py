"""What became of a test: the values of `.status`. Unless it is OK, a row is NaN and one data set raises."""

OK = 0
BAD_VALUES = 1  # not finite, too large to add up, or not a possible count, probability or group
TOO_FEW = 2  # no degrees of freedom
CONSTANT = 3  # no variation beyond rounding
