"""Fast, exact kernel ridge regression on a CPU."""

from ._kernel_matrix import kernel_matrix
from ._kernel_ridge import KernelRidge
from ._kernel_ridge_cv import KernelRidgeCV
from ._loader import show_config

__version__ = "0.1.0"

__all__ = ["KernelRidge", "KernelRidgeCV", "kernel_matrix", "show_config"]
