"""A fitted search, told to a person."""

from typing import Any

import numpy as np

from .._data.columns import Encoded
from .._data.frames import listed
from .._data.points import dense
from .._data.unused import why_unused
from .._model.fitted import FittedModel
from .._runtime.types import Floats, Mask
from ..families import StudentT
from ..kernels import Kernel, Sum, Warped
from .readers import figure, periods_of, rates, readers, unit_of
from .terms import term_lines

_SHOWN_COLUMNS, _SHUFFLED_ROWS = 25, 200
# A row counts as discounted if it keeps less than this share of its weight.
_DISCOUNTED = 0.2
# The error on far rows is told where it is this many times that on near ones.
_MUCH_LARGER = 1.25


def _names(model: Any) -> list[Any]:
    return list(getattr(model, "feature_names_in_", range(model.n_features_in_)))


def _shown_names(model: Any) -> list[str]:
    return [f"x{own}" if isinstance(own, int) else own for own in _names(model)]


def _shares(expression: Kernel, share: float) -> dict[int, float]:
    """By its id, how much of the whole's variance passes through each kernel in the expression."""
    found, children = {id(expression): share}, expression._children
    variances = np.array([child._variance or 0.0 for child in children])
    for child, variance in zip(children, variances, strict=True):
        is_term = isinstance(expression, Sum) and variances.any()
        found |= _shares(child, share * variance / variances.sum() if is_term else share)
    return found


def _read(model: Any) -> Mask:
    """Which of the table's columns can change a prediction."""
    kernel = model._model.kernel
    read = np.ones(model.n_features_in_, bool) if kernel.is_precomputed else kernel.used
    read = read & np.isfinite(model.length_scale_) if np.ndim(model.length_scale_) else read
    return read | effects.basis.reader.used if (effects := model._model.effects) else read


def lengths_by_column(model: Any) -> dict[Any, float]:
    """How far each column must move, near its median, for the kernel to fall by one length scale.
    Where several kernels read it, their rates add in quadrature, each by its share of variance."""
    kernel, names = model._model.kernel, _names(model)
    total, shares = np.zeros(len(names)), _shares(kernel.expression, 1.0)
    for own, column, rate in rates(kernel):
        total[column] = np.hypot(total[column], rate * np.sqrt(shares[id(own)]))
    return {
        name: float(1 / rate)
        for name, rate, read in zip(names, total, _read(model), strict=True)
        if rate and read
    }


def _influence(fitted: FittedModel, X: Floats) -> dict[int, float]:
    """How far predictions move when a column is shuffled, for the columns that may matter most."""
    X = X[:: len(X) // _SHUFFLED_ROWS + 1].copy()
    kernel, rng = fitted.kernel, np.random.default_rng(0)
    columns = np.arange(kernel.width) if kernel.function else np.flatnonzero(kernel.used)
    if len(columns) > 2 * _SHOWN_COLUMNS and not kernel.function:
        slopes = fitted.gradient(Encoded(X))
        sizes = np.nan_to_num(np.abs(slopes).mean(axis=(0, 2)) * np.ptp(np.nan_to_num(X), axis=0))
        sizes[[] if kernel.columns is None else kernel.columns.categorical] = np.inf
        columns = columns[np.argsort(-sizes[columns], kind="stable")[: 2 * _SHOWN_COLUMNS]]
    if fitted.effects:
        columns = np.union1d(columns, np.flatnonzero(fitted.effects.basis.reader.used))

    def values(rows: Floats) -> Floats:
        own = fitted.values(kernel.points("X", rows))
        return own + fitted.effects.at(rows) if fitted.effects else own

    before, found = values(X), {}
    for column in columns.tolist():
        shuffled = X.copy()
        shuffled[:, column] = rng.permutation(X[:, column])
        change = values(shuffled) - before
        found[column] = float(np.sqrt(np.mean(change**2) / 2))
    return dict(sorted(found.items(), key=lambda pair: -pair[1]))


def _column_lines(model: Any) -> list[str]:
    fitted, names, lengths = model._model, _names(model), lengths_by_column(model)
    columns, notes = fitted.kernel.columns, dict[int, list[str]]()
    kinds = ["number"] * len(names) if columns is None else [own.kind for own in columns.items]
    for _, column, period in periods_of(fitted.kernel):
        notes.setdefault(column, []).append(f"repeats every {period}")
    for _, _, feature, column in readers(fitted.kernel):
        if isinstance(feature, Warped):
            notes.setdefault(column, []).append("warped")
    read = _read(model)
    influence = {
        j: e for j, e in _influence(fitted, dense(model._tuning_rows.X)).items() if read[j]
    }
    shown, scale = _shown_names(model), "the link" if fitted.family._has_link else "y"
    table = [("column", f"effect on {scale}", "how it is read")]
    for column, effect in list(influence.items())[:_SHOWN_COLUMNS]:
        said = list(dict.fromkeys(notes.get(column, [])))
        if names[column] in lengths:
            unit = unit_of(fitted.kernel, column)
            said.insert(0, f"length scale {figure(lengths[names[column]])}{unit}")
        elif columns and kinds[column] == "category":
            said.insert(0, f"{len(columns.items[column].levels)} levels")
        table.append((shown[column], figure(effect), ", ".join(said)))
    widths = [max(len(row[place]) for row in table) for place in (0, 1)]
    lines = [f"{a:<{widths[0]}}  {b:>{widths[1]}}  {c}".rstrip() for a, b, c in table]
    unused = np.flatnonzero(~read).tolist()
    if weaker := len(names) - len(unused) - len(table) + 1:
        lines.append(f"And {weaker} columns with less effect.")
    rows = fitted.expansion.points if fitted.rows is None else fitted.rows
    reasons: dict[str, list[str]] = {}
    for j in unused:
        reason = why_unused(dense(rows[:, [j]])[:, 0], kinds[j] == "category")
        reasons.setdefault(reason, []).append(shown[j])
    lines += [f"Left out: {', '.join(own)} ({reason})." for reason, own in reasons.items()]
    return lines


def _family_lines(fitted: FittedModel) -> list[str]:
    family, observed = fitted.family, fitted.observed
    bound = ", never below zero" if getattr(family, "nonnegative", False) else ""
    link = " Effects below are on the scale of its link." if family._has_link else ""
    lines = [f"Family: {family._words}{bound}.{link}"]
    if isinstance(family, StudentT) and observed:
        posterior: Any = fitted.posterior
        rows = np.flatnonzero(posterior.weights < _DISCOUNTED * observed.weights).tolist()
        lines += [f"Discounted rows, by position: {listed(rows)}."] if rows else []
    return lines


def summary(model: Any, label: str) -> str:
    rows, error = model._tuning_rows, np.sqrt(-model.best_score_)
    own = model._model.observed
    y, weights = (own.y, own.weights) if own else (rows.y * model._y_units, rows.weights)
    spread = np.sqrt(np.average((y - np.average(y, 0, weights)) ** 2, 0, weights).mean())
    ends = dict.fromkeys(figure(alpha) for alpha in np.unique(model.alpha_)[[0, -1]])
    lines = [
        f"Model: {label}, with alpha {' to '.join(ends)}.",
        *_family_lines(model._model),
        f"Expected error on a new row: {figure(error)} (root mean square).",
        f"Predicting the mean would give {figure(spread)}.",
    ]
    lines[-1:-1] = [
        f"On a new row {words}: {figure(far)}."
        for words, far in model._assessment.far.items()
        if far > _MUCH_LARGER * error
    ]
    if model._model.expansion.slopes:
        has_values = len(model._posterior.observations.values) > 1
        whose = "" if has_values else ", and that error is theirs"
        lines[-1] = f"It was fitted to gradients{whose}."
    if model._model.kernel.name != "precomputed":
        lines += [
            *term_lines(model._model, dense(rows.X), _shown_names(model)),
            "",
            *_column_lines(model),
        ]
    return "\n".join(lines)
