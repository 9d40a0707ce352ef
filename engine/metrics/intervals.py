"""95 % intervals and exact tests for shares."""

import math

import numpy as np

from imgtui.engine.arrays import Array

Z = 1.959963984540054

Interval = tuple[float, float]


def wilson(share: float, n: float) -> Interval:
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    low = 0.0 if share == 0 else centre - half
    high = 1.0 if share == 1 else centre + half
    return low, high


def newcombe(first: float, first_interval: Interval, second: float, second_interval: Interval) -> Interval:
    """The interval of `first - second`, for shares measured on different images."""
    below = math.hypot(first - first_interval[0], second_interval[1] - second)
    above = math.hypot(first_interval[1] - first, second - second_interval[0])
    return first - second - below, first - second + above


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided p-value: McNemar's test, when the counts are the images that only one model gets right."""
    n, fewer = wins + losses, min(wins, losses)
    log_ways = (math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) for k in range(fewer + 1))
    return min(1.0, 2 * math.fsum(math.exp(ways - n * math.log(2)) for ways in log_ways))


def effective_share(residuals: Array, groups: Array, mistake: float = 1) -> float:
    """What one image is worth, between 0 and 1, when images of a group tend to be right or wrong together.

    It is one over the design effect, with Korn and Graubard's allowance for having few groups. `mistake` is what a
    wrong image adds to its residual.
    """
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    group_count, n = len(sizes), len(groups)
    if group_count == n:
        return 1.0
    # The size of the group that a typical image is in. If groups act as one, each image is worth one over that.
    size = float(np.square(sizes).sum() / n)
    if group_count == 1:
        return 1 / size
    variance_of_images = float(np.square(residuals).sum()) * n / (n - 1)
    variance_of_groups = float(np.square(np.bincount(group, residuals)).sum()) * group_count / (group_count - 1)
    # Few mistakes cannot show that whole groups fail, so half of such a group is assumed.
    variance_of_images += size * mistake**2 / 2
    variance_of_groups += (size * mistake) ** 2 / 2
    few_groups = (_student(n - 1) / _student(group_count - 1)) ** 2
    return max(1 / size, variance_of_images / max(variance_of_groups, variance_of_images) * few_groups)


def _student(freedom: int) -> float:
    """Student's t at 97.5 %, by its series in 1/freedom. `effective_share` has a floor where the series is poor."""
    return Z + (Z**3 + Z) / (4 * freedom) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * freedom**2)
