"""Sums, products and constants."""

import copy
import math
from typing import Any, ClassVar, Self

from .._data import parameters as check
from .._runtime.types import Floats
from ._base import Kernel
from ._parameter import Parameter
from ._printing import printed
from ._prior import Extents, Prior
from ._program import Program, Slope


class Constant(Kernel):
    """The same value for every pair of rows. A number in an expression becomes one.

    Examples
    --------
    >>> from kernridge.kernels import RBF, Constant
    >>> Constant(2.0) * RBF() == 2 * RBF()
    True
    """

    value: float
    value_bounds: Any
    _parameters = (Parameter("value"),)
    _words = "a constant"

    def __init__(self, value: Any = 1.0, *, value_bounds: Any = None) -> None:
        self._keep(value=check.positive("A kernel's factor", value), value_bounds=value_bounds)

    @property
    def _variance(self) -> float:  # type: ignore[override]
        return self.value

    def _prior(self, name: str, theta: Floats, extents: Extents) -> Prior:
        return Prior(0.0, 4.0, theta - 30, theta + 30, role="weight")

    def _emit(self, program: Program) -> dict[str, Slope]:
        node = program.node("constant", gamma=self.value)
        return {"value": lambda found: found.by_log_gamma[node]}


class WhiteNoise(Kernel):
    """Noise on the diagonal of the training rows' matrix, where it adds to alpha.

    Examples
    --------
    >>> from kernridge.kernels import WhiteNoise
    >>> WhiteNoise(0.5)([[0.0], [0.0]])
    array([[0.5, 0. ],
           [0. , 0.5]])
    """

    noise_level: float
    _parameters = (Parameter("noise_level"),)
    _variance = 0.0
    _words = "noise"

    def __init__(self, noise_level: float = 1.0, *, noise_level_bounds: Any = None) -> None:
        level = check.number("noise_level", noise_level, 0)
        self._keep(noise_level=level, noise_level_bounds=noise_level_bounds)

    @property
    def _noise(self) -> float:  # type: ignore[override]
        return self.noise_level

    @property
    def terms(self) -> list[Kernel]:
        return []

    def _emit(self, program: Program) -> dict[str, Slope]:
        program.node("constant", gamma=0.0)
        return {"noise_level": lambda _: 0.0}


class _Combination(Kernel):
    _operation: ClassVar[str]

    def __init__(self, *kernels: Kernel) -> None:
        if len(kernels) < 2 or not all(isinstance(kernel, Kernel) for kernel in kernels):
            raise TypeError(
                f"{type(self).__name__} takes two or more kernels from kernridge.kernels, but was "
                f"given {kernels!r}."
            )
        self.kernels = kernels

    def __getattr__(self, name: str) -> Kernel:
        """The operands are k1, k2 and so on."""
        if name.startswith("k") and name[1:].isdigit() and name in self._arguments():
            return self.kernels[int(name[1:]) - 1]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def _children(self) -> tuple[Kernel, ...]:
        return self.kernels

    def _with_children(self, children: list[Kernel]) -> Self:
        fresh = copy.copy(self)
        fresh.kernels = tuple(children)
        return fresh

    def _arguments(self) -> dict[str, Any]:
        return {f"k{place}": kernel for place, kernel in enumerate(self.kernels, 1)}

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> Self:
        return cls(*arguments.values())

    def _emit(self, program: Program) -> dict[str, Slope]:
        for kernel in self.kernels:
            program.add(kernel)
        program.node(self._operation, len(self.kernels))
        return {}

    def _printed(self, kernel: Kernel) -> str:
        if type(kernel) is Constant and kernel.value_bounds is None:
            return printed(kernel.value)
        bracketed = isinstance(kernel, Sum) or type(kernel) is type(self)
        return f"({kernel!r})" if bracketed else repr(kernel)


class Sum(_Combination):
    """What `+` makes. Its operands are the parameters `k1`, `k2` and so on.

    Examples
    --------
    >>> from kernridge.kernels import RBF, Linear
    >>> (Linear() + RBF(2.0)).k2
    RBF(2)
    """

    _operation = "sum"

    @property
    def terms(self) -> list[Kernel]:
        return [term for kernel in self.kernels for term in kernel.terms]

    @property
    def _variance(self) -> float | None:  # type: ignore[override]
        each: list[Any] = [kernel._variance for kernel in self.kernels]
        return None if None in each else float(sum(each))

    @property
    def _noise(self) -> float:  # type: ignore[override]
        return sum(kernel._noise for kernel in self.kernels)

    @property
    def _words(self) -> str:
        return " + ".join(dict.fromkeys(kernel._words for kernel in self.kernels))

    def __repr__(self) -> str:
        return " + ".join(map(self._printed, self.kernels))


class Product(_Combination):
    """What `*` makes. Its operands are the parameters `k1`, `k2` and so on.

    Examples
    --------
    >>> from kernridge.kernels import RBF, Linear
    >>> (3 * (Linear() + RBF())).terms
    [3 * Linear(), 3 * RBF(1)]
    """

    _operation = "product"

    @property
    def terms(self) -> list[Kernel]:
        varying = [kernel for kernel in self.kernels if not isinstance(kernel, Constant)]
        if len(varying) != 1:
            return [self]
        factor = math.prod(k.value for k in self.kernels if isinstance(k, Constant))
        return [factor * term for term in varying[0].terms]

    @property
    def _variance(self) -> float | None:  # type: ignore[override]
        each: list[Any] = [kernel._variance for kernel in self.kernels]
        return None if None in each else float(math.prod(each))

    @property
    def _noise(self) -> float:  # type: ignore[override]
        noises = [kernel._noise for kernel in self.kernels]
        if not any(noises):
            return 0.0
        variance, noise = 1.0, 0.0
        for kernel, own in zip(self.kernels, noises, strict=True):
            if kernel._variance is None:
                raise ValueError(
                    f"WhiteNoise in {self!r} would give each row a noise of its own. Add it as a "
                    "term, and give such noise through sample_weight."
                )
            noise = noise * (kernel._variance + own) + variance * own
            variance *= kernel._variance
        return noise

    @property
    def _words(self) -> str:
        varying = [kernel for kernel in self.kernels if not isinstance(kernel, Constant)]
        sums = [kernel for kernel in varying if isinstance(kernel, Sum)]
        if len(sums) > 1 and all(isinstance(kernel.kernels[0], Constant) for kernel in sums):
            return "additive"
        each = (f"({k._words})" if k in sums else k._words for k in varying or self.kernels)
        return " × ".join(dict.fromkeys(each))

    def __repr__(self) -> str:
        return " * ".join(map(self._printed, self.kernels))
