"""Fast, exact kernel ridge regression on a CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import exceptions, families, kernels
from ._estimators.classifier import KernelRidgeClassifier
from ._estimators.exporting import export_onnx
from ._estimators.kernel_pca import KernelPCA
from ._estimators.kernel_ridge import KernelRidge
from ._estimators.svr import SVR
from ._runtime.loader import show_config
from .kernels._matrix import kernel_matrix

# These bring in the search, which is half of the package, so each is imported on first use.
_MODULES = {
    "KernelRidgeCV": "kernel_ridge_cv",
    "KernelRidgeClassifierCV": "classifier_cv",
    "NystroemRidge": "nystroem",
    "RandomFeatureRidge": "random_features",
    "load": "saving",
    "save": "saving",
}

if TYPE_CHECKING:
    from ._estimators.classifier_cv import KernelRidgeClassifierCV
    from ._estimators.kernel_ridge_cv import KernelRidgeCV
    from ._estimators.nystroem import NystroemRidge
    from ._estimators.random_features import RandomFeatureRidge
    from ._estimators.saving import load, save
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'kernridge' has no attribute {name!r}")
        return getattr(import_module(f"._estimators.{_MODULES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = "0.3.0"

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
