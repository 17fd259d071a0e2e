"""Fast, exact kernel ridge regression on a CPU."""

from . import exceptions
from ._files.io import load, save
from ._kernel_matrix import kernel_matrix
from ._kernel_pca import KernelPCA
from ._kernel_ridge import KernelRidge
from ._kernel_ridge_cv import KernelRidgeCV
from ._loader import show_config
from ._nystroem import NystroemRidge
from ._random_features import RandomFeatureRidge
from ._svr import SVR

__version__ = "0.1.0"

__all__ = [
    "SVR",
    "KernelPCA",
    "KernelRidge",
    "KernelRidgeCV",
    "NystroemRidge",
    "RandomFeatureRidge",
    "exceptions",
    "kernel_matrix",
    "load",
    "save",
    "show_config",
]
