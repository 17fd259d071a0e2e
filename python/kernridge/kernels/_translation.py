"""scikit-learn's Gaussian-process kernels as ours, with their bounds."""

import copy
import functools
import operator
import sys
from typing import Any

import numpy as np

from .._data.points import dense
from .._runtime.types import Points
from ._algebra import Constant, WhiteNoise
from ._base import Kernel
from ._inner_product import Linear, Polynomial
from ._internal import Function
from ._stationary import RBF, Matern, Periodic, RationalQuadratic

_MODULE = "sklearn.gaussian_process.kernels"
# A power is written out as a product, so a large one stays with scikit-learn.
_HIGHEST_POWER = 8


class _NoTranslationError(Exception):
    pass


def is_foreign(kernel: Any) -> bool:
    module = sys.modules.get(_MODULE)  # which is slow to import, and is loaded if this is one
    return module is not None and isinstance(kernel, module.Kernel)


def translate(kernel: Any, columns: int) -> Kernel | None:
    try:
        return _translated(kernel, columns)
    except _NoTranslationError:
        return None


def as_function(kernel: Any, X: Points, arguments: dict[str, Any] | None) -> Function:
    """For a kernel with no translation. Its noise is what k(X) has on its diagonal and k(X, X)
    lacks."""
    own, probe = copy.deepcopy(kernel), dense(X[:: X.shape[0] // 8 + 1])
    with_noise, without = (np.diagonal(own(probe, z, **(arguments or {}))) for z in (None, probe))
    noise = np.where(np.isclose(with_noise, without, rtol=1e-14, atol=0), 0, with_noise - without)
    if np.ptp(noise) > 1e-12 * np.abs(with_noise).max():
        raise ValueError(
            f"The WhiteKernel in {kernel!r} gives each row a noise of its own. Add it as a term, "
            "and give such noise through sample_weight."
        )
    return Function(own, copy.deepcopy(arguments), on_blocks=True, noise=float(noise.max()))


def _translated(kernel: Any, columns: int) -> Kernel:
    def own(*names: str) -> dict[str, Any]:
        keys = [*names, *(f"{name}_bounds" for name in names)]
        return {key: copy.deepcopy(getattr(kernel, key)) for key in keys}

    # A subclass may compute anything.
    match type(kernel).__name__ if type(kernel).__module__ == _MODULE else None:
        case "Sum":
            return _translated(kernel.k1, columns) + _translated(kernel.k2, columns)
        case "Product":
            return _translated(kernel.k1, columns) * _translated(kernel.k2, columns)
        case "ConstantKernel" if kernel.constant_value > 0:
            return Constant(kernel.constant_value, value_bounds=kernel.constant_value_bounds)
        case "WhiteKernel":
            return WhiteNoise(**own("noise_level"))
        case "RBF":
            return RBF(**own("length_scale"))
        case "Matern" if kernel.nu in list(Matern.NAMES):
            return Matern(nu=kernel.nu, **own("length_scale"))
        case "RationalQuadratic":
            return RationalQuadratic(**own("length_scale", "alpha"))
        # On several columns scikit-learn's takes the sine of the whole distance, and ours does not.
        case "ExpSineSquared" if columns == 1:
            bounds = kernel.periodicity_bounds
            return Periodic(period=kernel.periodicity, period_bounds=bounds, **own("length_scale"))
        case "DotProduct" if kernel.sigma_0 == 0:
            return Linear()
        case "DotProduct":
            return _dot_product(kernel, 1)
        case "Exponentiation" if type(kernel.kernel) is sys.modules[_MODULE].DotProduct:
            return _dot_product(kernel.kernel, kernel.exponent)
        case "Exponentiation" if kernel.exponent in range(1, _HIGHEST_POWER + 1):
            factors = [_translated(kernel.kernel, columns)] * int(kernel.exponent)
            return functools.reduce(operator.mul, factors)
    raise _NoTranslationError


def _dot_product(kernel: Any, degree: float) -> Kernel:
    bounds = kernel.sigma_0_bounds
    bounds = bounds if isinstance(bounds, str) else np.square(bounds).tolist()
    return Polynomial(degree, coef0=kernel.sigma_0**2, gamma_bounds="fixed", coef0_bounds=bounds)
