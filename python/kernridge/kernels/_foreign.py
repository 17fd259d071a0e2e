"""A scikit-learn kernel that has no translation, with its own hyperparameters."""

import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._runtime.types import Floats
from ._base import Kernel
from ._parameter import Parameter


class Foreign(Kernel):
    """`probe` is a few training points, on which it shows its noise."""

    def __init__(
        self, kernel: Any, arguments: dict[str, Any] | None = None, probe: Floats | None = None
    ) -> None:
        self.kernel, self.arguments, self.probe = kernel, arguments, probe

    def evaluate(self, X: Floats, Z: Floats | None) -> Any:
        return self.kernel(X, Z, **(self.arguments or {}))

    @property
    def _parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        return tuple(Parameter(own.name) for own in self.kernel.hyperparameters if not own.fixed)

    def _argument(self, name: str) -> Any:
        bounds = {f"{own.name}_bounds": own.bounds for own in self.kernel.hyperparameters}
        return bounds[name] if name in bounds else self.kernel.get_params()[name]

    def _with(self, **changes: Any) -> Self:
        kernel = copy.deepcopy(self.kernel).set_params(**changes)
        return type(self)(kernel, self.arguments, self.probe)

    @property
    def _words(self) -> str:
        return type(self.kernel).__name__

    @property
    def _variance(self) -> float | None:  # type: ignore[override]
        if self.probe is None or not self.kernel.is_stationary():
            return None
        return float(self.evaluate(self.probe, self.probe)[0, 0])

    @cached_property
    def _noise(self) -> float:  # type: ignore[override]
        """What k(X) has on its diagonal and k(X, X) lacks."""
        if self.probe is None:
            return 0.0
        whole, without = (np.diagonal(self.evaluate(self.probe, Z)) for Z in (None, self.probe))
        noise = np.where(np.isclose(whole, without, rtol=1e-14, atol=0), 0, whole - without)
        if np.ptp(noise) > 1e-12 * np.abs(whole).max():
            raise ValueError(
                f"The WhiteKernel in {self!r} gives each row a noise of its own. Add it as a term, "
                "and give such noise through sample_weight."
            )
        return float(noise.max())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Foreign) and bool(self.kernel == other.kernel)

    def __repr__(self) -> str:
        return repr(self.kernel)
