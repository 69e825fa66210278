"""The exact confidence interval for the mean of a Poisson count (Garwood, 1936)."""

import math
from functools import cache

#: The chance that the true mean is below a 95% interval, and that it is above.
TAIL = 0.025
_BISECTIONS = 60
#: Terms of a sum that are smaller than this no longer matter.
_NEGLIGIBLE = 1e-15


@cache
def interval(count: int) -> tuple[float, float]:
    """Return the ends of the 95% confidence interval for the mean, given the count that was observed."""
    low = _mean_with(count - 1, 1 - TAIL) if count else 0.0
    return low, _mean_with(count, TAIL)


def _mean_with(count: int, chance: float) -> float:
    """Find by bisection the Poisson mean at which P(X <= count) equals `chance`."""
    spread = 5 * math.sqrt(count + 1) + 5
    low, high = max(0.0, count - spread), count + spread
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if _chance_of_at_most(count, middle) > chance:
            low = middle
        else:
            high = middle
    return (low + high) / 2


def _chance_of_at_most(count: int, mean: float) -> float:
    """Return P(X <= count) for a Poisson distribution with this mean."""
    total = 0.0
    for number in range(count, -1, -1):
        term = math.exp(number * math.log(mean) - mean - math.lgamma(number + 1))
        total += term
        if number < mean and term < _NEGLIGIBLE:
            break
    return total
