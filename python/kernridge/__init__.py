"""Fast, exact kernel ridge regression on a CPU."""

from . import exceptions
from ._kernel_matrix import kernel_matrix
from ._kernel_pca import KernelPCA
from ._svr import SVR
from ._kernel_ridge import KernelRidge
from ._kernel_ridge_cv import KernelRidgeCV
from ._loader import show_config
from ._nystroem import NystroemRidge
from ._random_features import RandomFeatureRidge

__version__ = "0.1.0"

__all__ = [
    "SVR", "KernelPCA", "KernelRidge",
    "KernelRidgeCV",
    "NystroemRidge",
    "RandomFeatureRidge",
    "exceptions",
    "kernel_matrix",
    "show_config",
]
