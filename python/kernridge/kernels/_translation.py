"""Numbers, functions and scikit-learn's kernels as kernels of ours, to add and multiply."""

import copy
import functools
import operator
import sys
from numbers import Real
from typing import Any

import numpy as np

from ._algebra import Constant, Product, Sum, WhiteNoise
from ._base import Kernel
from ._foreign import Foreign
from ._function import Function
from ._inner_product import Linear, Polynomial
from ._stationary import RBF, Matern, Periodic, RationalQuadratic

_MODULE = "sklearn.gaussian_process.kernels"
# A power is written out as a product, so a large one stays with scikit-learn.
_HIGHEST_POWER = 8


def is_foreign(kernel: Any) -> bool:
    module = sys.modules.get(_MODULE)  # which is slow to import, and is loaded if this is one
    return module is not None and isinstance(kernel, module.Kernel)


def _as_kernel(operand: Any) -> Kernel:
    if is_foreign(operand):
        return translate(operand, None)
    if isinstance(operand, Kernel):
        return operand
    return Function(operand) if callable(operand) else Constant(operand)


def combined(left: Any, right: Any, add: bool) -> Kernel:
    """What `+` and `*` give."""
    if not all(isinstance(side, Real) or callable(side) for side in (left, right)):
        return NotImplemented  # type: ignore[no-any-return]
    if classes := [side.__name__ for side in (left, right) if isinstance(side, type)]:
        raise TypeError(f"{classes[0]} is a class. Write {classes[0]}() for a kernel.")
    kind, sides = Sum if add else Product, map(_as_kernel, (left, right))
    return kind(*(k for side in sides for k in (side._children if type(side) is kind else [side])))


def translate(kernel: Any, columns: int | None) -> Kernel:
    """With their bounds, on so many columns if that is known. A part that has no translation
    stays with scikit-learn."""

    def own(*names: str) -> dict[str, Any]:
        keys = [*names, *(f"{name}_bounds" for name in names)]
        return {key: copy.deepcopy(getattr(kernel, key)) for key in keys}

    # A subclass may compute anything.
    match type(kernel).__name__ if type(kernel).__module__ == _MODULE else None:
        case "Sum":
            return translate(kernel.k1, columns) + translate(kernel.k2, columns)
        case "Product":
            return translate(kernel.k1, columns) * translate(kernel.k2, columns)
        # scikit-learn's own + and * take whatever is on their right for a number.
        case "ConstantKernel" if callable(kernel.constant_value):
            return _as_kernel(kernel.constant_value)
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
            factor = translate(kernel.kernel, columns)
            if not any(part._in_python for part in factor._walk()):
                return functools.reduce(operator.mul, [factor] * int(kernel.exponent))
    return Foreign(copy.deepcopy(kernel))


def _dot_product(kernel: Any, degree: float) -> Kernel:
    bounds = kernel.sigma_0_bounds
    bounds = bounds if isinstance(bounds, str) else np.square(bounds).tolist()
    return Polynomial(degree, coef0=kernel.sigma_0**2, gamma_bounds="fixed", coef0_bounds=bounds)
