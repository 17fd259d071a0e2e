"""Kernels as objects, which `+` and `*` combine and which every estimator takes.

>>> from kernridge.kernels import RBF, Linear, Periodic
>>> Linear(columns=["year"]) + 0.1 * Periodic(period=1.0, columns=["year"]) * RBF(50.0)
Linear(columns=['year']) + 0.1 * Periodic(1, columns=['year']) * RBF(50)
"""

from ._algebra import Constant, Product, Sum, WhiteNoise
from ._base import Kernel
from ._categorical import Categorical
from ._coregional import Coregional
from ._derived import Between, Days, Filled, Missing, Scaled, Scored, Warped
from ._function import Function
from ._histogram import AdditiveChi2, Chi2
from ._inner_product import Cosine, Linear, Polynomial, Sigmoid, Tanimoto
from ._mapped import Mapped
from ._sphere import Sphere
from ._stationary import RBF, Laplacian, Matern, Periodic, RationalQuadratic
from ._symmetric import Symmetric

__all__ = [
    "RBF",
    "AdditiveChi2",
    "Between",
    "Categorical",
    "Chi2",
    "Constant",
    "Coregional",
    "Cosine",
    "Days",
    "Filled",
    "Function",
    "Kernel",
    "Laplacian",
    "Linear",
    "Mapped",
    "Matern",
    "Missing",
    "Periodic",
    "Polynomial",
    "Product",
    "RationalQuadratic",
    "Scaled",
    "Scored",
    "Sigmoid",
    "Sphere",
    "Sum",
    "Symmetric",
    "Tanimoto",
    "Warped",
    "WhiteNoise",
]
