"""Kernels that the package makes for itself, and that users do not combine."""

from ._base import Kernel
from ._inner_product import Parameterless
from ._program import Program, Slope


class Precomputed(Parameterless):
    """A row is its own kernel values with the training rows."""

    _shorthand = _metric = "precomputed"


class Distance(Kernel):
    """The plain distance of a radial kernel's metric, for the rules that choose a width."""

    metric: str

    def __init__(self, metric: str = "squared_distance") -> None:
        self._keep(metric=metric)

    def _emit(self, program: Program) -> dict[str, Slope]:
        profile = "square_root" if self.metric == "squared_distance" else "identity"
        program.node(profile, program.metric(self.metric, None))
        return {}
