"""Ridge regression on random Fourier features."""

from typing import Any

from .._data import parameters as check
from .._model.solution import SolverOptions
from .._streaming.random_features import RandomFeatures
from .streaming import StreamingRegressor


class RandomFeatureRidge(StreamingRegressor):
    """Ridge regression on random sines and cosines whose inner product estimates the kernel.

    The kernel's error falls as 1/√n_components. Neither fitting nor the model needs memory that
    grows with the rows. Given no kernel or width, it tunes one as `NystroemRidge` does. Its pickles
    and files hold no training row.

    Parameters
    ----------
    alpha : float, array-like of shape (n_targets,) or "auto", default="auto"
        As in `KernelRidge`. "auto" chooses one value on held-out rows.
    n_components : int, default=1000
        The number of features: a sine and a cosine for each random frequency.
    kernel : str, kernel object or None, default=None
        The kernel to estimate: one with a length scale, `Periodic`, `Categorical` or `Linear`, or
        sums and products of them. None is as in `NystroemRidge`.
    gamma, length_scale, kernel_params, fit_intercept, solver, tol, max_iter, memory_limit, verbose
        As in `NystroemRidge`.
    family, fixed_effects
        As in `NystroemRidge`.
    random_state : int, RandomState or Generator, default=None
        Makes the sample and the features repeatable.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_components,) or (n_components, n_targets)
        The weight of each feature.
    family_, effects_, variance_components_
        As in `NystroemRidge`.
    kernel_, alpha_, solver_, intercept_, amplitude_, n_iter_, n_features_in_, feature_names_in_
        As in `NystroemRidge`.

    References
    ----------
    Rahimi and Recht, "Random features for large-scale kernel machines", 2007.

    Examples
    --------
    >>> import numpy as np
    >>> from kernridge import RandomFeatureRidge
    >>> model = RandomFeatureRidge(n_components=60, length_scale=2.0, random_state=0)
    >>> for start in range(5):
    ...     x = np.linspace(start, start + 1, 500)
    ...     model = model.partial_fit(x[:, None], np.sin(x))
    >>> model.predict([[1.57]]).round(2)
    array([1.])
    """

    def __init__(
        self,
        alpha: Any = "auto",
        *,
        n_components: int = 1000,
        kernel: Any = None,
        gamma: float | str | None = "tuned",
        length_scale: Any = None,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = True,
        family: Any = "gaussian",
        fixed_effects: Any = None,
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
        self.family = family
        self.fixed_effects = fixed_effects
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

    def __getstate__(self) -> dict[str, Any]:
        """No training row leaves the process, so a stream's sample stays behind."""
        if not self.__sklearn_is_fitted__():
            return dict(super().__getstate__())
        with self._progress():
            without_rows = self._without_sample()
        return dict(super().__getstate__()) | without_rows

    def _rule(self, options: SolverOptions) -> RandomFeatures:
        count = check.whole("n_components", self.n_components, 1)
        return RandomFeatures(count, options.memory_limit)
