"""Finding the intercept, and what to take from the other columns so that timestamps lose no digits."""

from mcstudy.numeric.jit import leaf_reduction
from mcstudy.stats.arrays import Floats


@leaf_reduction
def find_intercept(X: Floats, stride: int) -> int:
    """The first column that is 1 in every `stride`-th row, or -1."""
    for j in range(X.shape[1]):
        for i in range(0, len(X), stride):
            if X[i, j] != 1.0:
                break
        else:
            return j
    return -1


@leaf_reduction
def guess_centre(X: Floats, y: Floats, w: Floats, intercept: int, centre: Floats) -> None:
    """The median of three rows of positive weight: near enough to the means, and safe from an outlier."""
    n, p = X.shape
    first, middle, last = 0, n // 2, n - 1
    if len(w):
        while first < last and w[first] == 0:
            first += 1
        while first < last and w[last] == 0:
            last -= 1
        middle = (first + last) // 2
        while middle < last and w[middle] == 0:
            middle += 1
    for j in range(p + 1):
        centre[j] = 0.0
        if 0 <= intercept != j and n:
            a, b, c = (X[first, j], X[middle, j], X[last, j]) if j < p else (y[first], y[middle], y[last])
            centre[j] = max(min(a, b), min(max(a, b), c))


@leaf_reduction
def recentre(gram: Floats, intercept: int, centre: Floats) -> bool:
    """Move to the weighted means, if the guess was many standard deviations from one of them."""
    weight, far = gram[intercept, intercept], False
    for j in range(len(centre)):
        moment = gram[max(j, intercept), min(j, intercept)]
        if j != intercept and moment * moment > 0.98 * weight * gram[j, j]:
            far = True
            break
    for j in range(len(centre) if far else 0):
        centre[j] += gram[max(j, intercept), min(j, intercept)] / weight if j != intercept else 0.0
    return far
