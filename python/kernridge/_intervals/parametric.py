"""The quantiles of a new observation if its family is taken at its word."""

import numpy as np
from scipy.special import ndtr, ndtri

from .._runtime.types import Floats
from ..families import Family


def family_quantiles(
    family: Family, eta: Floats, variance: Floats, weights: Floats | None, probabilities: Floats
) -> Floats:
    """rows × probabilities × targets, where the function is Gaussian with this mean and variance.

    The function and the noise each go out by their share of the way. That is exact if both are
    Gaussian, or if either is negligible (Hasofer and Lind's design point, 1974).
    """
    eta, variance = eta[:, None], variance[:, None]
    weights = np.ones(eta.shape) if weights is None else weights[:, None, None]
    noise, scores = 1 / (weights * family._information(eta)), ndtri(probabilities)[:, None]
    reach = scores / np.sqrt(variance + noise)
    return family._quantile(ndtr(reach * np.sqrt(noise)), eta + reach * variance, weights)
