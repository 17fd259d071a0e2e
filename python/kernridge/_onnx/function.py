"""The fitted function on the scale of the link, as `FittedModel.predict` gives it."""

from dataclasses import fields
from functools import reduce
from typing import Any

import numpy as np

from .._data.points import dense
from .._model.effects import Effects
from .._model.expansion import Expansion
from .._model.fitted import FittedModel
from .._model.monomials import PolynomialFunction, monomial_factors
from .._model.stack import StackedModel
from ..kernels._settled import SettledKernel
from ..kernels._waves import Waves
from .answers import mean
from .features import lifted, points
from .graph import Tensor, no_form
from .kernel import kernel_row
from .table import over_gaps

# What the graph accounts for. A model that holds anything else is refused, so that a part which is
# added to these records cannot be left out in silence.
_WRITTEN = {
    FittedModel: "kernel expansion posterior flat float32 rows stand_ins family effects observed",
    Expansion: "points dual intercept primal low polynomial",
    SettledKernel: "expression width columns gamma",
}
# The graph may miss the prediction by 1e-8 of its spread. This leaves room for rows not tried.
_MOST_ROUNDING = 2.5e-9
# The largest error over this many rows is about three of its standard deviations.
_ROWS_TRIED = 256


def require_form(model: FittedModel) -> None:
    if isinstance(model, StackedModel):
        raise no_form("a fit of correlated outputs", "Fit and export each output by itself.")
    part: Any
    for part in model, model.expansion, model.kernel:
        if type(part) not in _WRITTEN:
            raise no_form(f"a {type(part).__name__}")
        for name in {own.name for own in fields(part)} - set(_WRITTEN[type(part)].split()):
            if getattr(part, name) is not None:
                raise no_form(f"a fit with {name}")
    kernel, fitted = model.kernel, model.expansion
    if kernel.function:
        first = type(kernel._program.in_python[0][0]).__name__
        raise no_form(kernel.python_part or f"the kernel {first}")
    if kernel.is_precomputed:
        raise no_form("a precomputed kernel", "Multiply its matrix by dual_coef_ yourself.")
    if fitted.low is not None and fitted.primal is None and fitted.polynomial is None:
        tried = fitted.points[:: -(-fitted.points.shape[0] // _ROWS_TRIED)]
        exact = fitted.values(kernel, tried)
        plain = Expansion(fitted.points, fitted.dual, fitted.intercept).values(kernel, tried)
        if (np.abs(plain - exact).max(axis=0) > _MOST_ROUNDING * exact.std(axis=0)).any():
            raise no_form("the extended precision that this fit needs", "Raise alpha.")


def _polynomial(function: PolynomialFunction, rows: Tensor, origin: Any) -> Tensor:
    """About a training row, since large offsets would cancel in float64."""
    own = function.monomials
    coordinates = (rows - origin) @ own.rotation[1:] + own.coordinates(origin)
    coordinates = (coordinates.op("Abs") > own.floors[None]).where(coordinates, 0.0)
    factors, sizes = monomial_factors(len(own.floors), own.degree)
    weights, constant = np.split(function.weights, [len(sizes)])

    def value(x: Tensor) -> Tensor:
        monomials = reduce(Tensor.__mul__, [x.take(factor, 0) for factor in factors])
        return monomials.op("Transpose").op("MatMul", sizes * weights)

    offset = rows.graph.constant((function.offset + constant.sum(axis=0))[None])
    return rows.graph.each_row(coordinates, value) + offset


def _expansion(kernel: SettledKernel, fitted: Expansion, X: Tensor) -> Tensor:
    rows = points(kernel.features, X)
    if isinstance(kernel.expression, Waves):
        rows = lifted(kernel, kernel.expression, rows)
    if fitted.polynomial is not None:
        values = _polynomial(fitted.polynomial, rows, dense(fitted.points[:1]))
    elif fitted.primal is not None:
        values = rows @ fitted.primal + fitted.intercept[None]
    elif len(counted := np.flatnonzero(fitted.dual.any(axis=1))):
        Z, dual = dense(fitted.points[counted]), fitted.dual[counted]
        sums = X.graph.each_row(rows, lambda x: kernel_row(kernel, x, Z) @ dual)
        values = sums + fitted.intercept[None]
    else:
        values = X.graph.constant(fitted.intercept[None])
    return values + rows.nan_unless_finite()


def _effects(effects: Effects, X: Tensor) -> Tensor:
    values = points(effects.basis.reader.features, X) @ effects.coefficients
    for place, codes in effects.basis.seen:
        own = X.take([place], 1)
        matches = own.op("IsNaN").where(-1.0, own).equals(np.array([codes], float))
        values = (matches.as_double().sum(1) > 0.0).where(values, np.nan)
    return values


def predicted(model: FittedModel, X: Tensor) -> Tensor:
    """The mean of y, from encoded rows. A row that `predict` would refuse gets NaN."""

    def eta(rows: Tensor) -> Tensor:
        values = _expansion(model.kernel, model.expansion, rows)
        return values + _effects(model.effects, rows) if model.effects else values

    family, stand_ins = model.family, model.stand_ins
    if stand_ins is None or not stand_ins.columns.any():
        return mean(family, eta(X))
    if family._has_link:  # as in `FittedModel.through_link`
        means = over_gaps(stand_ins, lambda rows: mean(family, eta(rows)), X)
    else:
        means = mean(family, over_gaps(stand_ins, eta, X))
    # Stand-ins do not fill the gaps of an effect.
    return means + _effects(model.effects, X).nan_unless_finite() if model.effects else means
