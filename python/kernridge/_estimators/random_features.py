"""Ridge regression on random Fourier features."""

from typing import Any

from .._data import parameters as check
from .._model.solution import SolverOptions
from .._streaming.random_features import RandomFeatures
from .streaming import StreamingRegressor


class RandomFeatureRidge(StreamingRegressor):
    """Ridge regression on random sines and cosines whose inner product estimates the kernel.

    The kernel's error falls as 1/√n_components. Neither fitting nor the model needs memory that
    grows with the rows.

    Parameters
    ----------
    alpha : float, array-like of shape (n_targets,) or "auto", default="auto"
        As in `KernelRidge`. "auto" chooses one value on held-out rows.
    n_components : int, default=1000
        The number of features: a sine and a cosine for each random frequency.
    kernel : str, default="rbf"
        The kernel to estimate: any that has a length scale.
    gamma, length_scale, kernel_params, fit_intercept, solver, tol, max_iter, memory_limit, verbose
        As in `NystroemRidge`.
    random_state : int, RandomState or Generator, default=None
        Makes the features repeatable.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_components,) or (n_components, n_targets)
        The weight of each feature.
    alpha_, solver_, intercept_, amplitude_, n_iter_, n_features_in_, feature_names_in_
        As in `NystroemRidge`.
    """

    def __init__(
        self,
        alpha: Any = "auto",
        *,
        n_components: int = 1000,
        kernel: Any = "rbf",
        gamma: float | str | None = "median",
        length_scale: Any = None,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        memory_limit: float | None = None,
        random_state: Any = None,
        verbose: bool | None = None,
    ) -> None:
        self.alpha = alpha
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.length_scale = length_scale
        self.kernel_params = kernel_params
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

    def _rule(self, options: SolverOptions) -> RandomFeatures:
        count = check.whole("n_components", self.n_components, 1)
        return RandomFeatures(count, options.memory_limit)
