"""Fast, exact kernel ridge regression on a CPU."""

from . import exceptions, families, kernels
from ._estimators.classifier import KernelRidgeClassifier
from ._estimators.classifier_cv import KernelRidgeClassifierCV
from ._estimators.exporting import export_onnx
from ._estimators.kernel_pca import KernelPCA
from ._estimators.kernel_ridge import KernelRidge
from ._estimators.kernel_ridge_cv import KernelRidgeCV
from ._estimators.nystroem import NystroemRidge
from ._estimators.random_features import RandomFeatureRidge
from ._estimators.saving import load, save
from ._estimators.svr import SVR
from ._runtime.loader import show_config
from .kernels._matrix import kernel_matrix

__version__ = "0.2.0"

__all__ = [
    "SVR",
    "KernelPCA",
    "KernelRidge",
    "KernelRidgeCV",
    "KernelRidgeClassifier",
    "KernelRidgeClassifierCV",
    "NystroemRidge",
    "RandomFeatureRidge",
    "exceptions",
    "export_onnx",
    "families",
    "kernel_matrix",
    "kernels",
    "load",
    "save",
    "show_config",
]
