"""The terms of a kernel, told to a person."""

import numpy as np

from .._data.columns import Encoded
from .._model.fitted import FittedModel
from .._model.inference import in_words
from .._runtime.types import Floats
from .readers import figure, periods_of, rates, unit_of

_SHOWN_TERMS, _SHOWN_LENGTHS, _SAMPLED_ROWS = 8, 4, 500


def term_lines(model: FittedModel, X: Floats, names: list[str]) -> list[str]:
    """Each term with its share of the variance of the predictions at X, and its shortest lengths.
    A kernel of one term has none, since the table of columns says the same."""
    terms = model.kernel.expression.terms
    if len(terms) < 2:
        return []
    values = model.terms(Encoded(X[:: len(X) // _SAMPLED_ROWS + 1].copy()))
    values = (values - values.mean(axis=0)) / (np.abs(values).max() or 1)
    # Terms that move together share the variance of their sum.
    variances = np.maximum(np.einsum("ijk,ik->j", values, values.sum(axis=1)), 0)
    shares, found = variances / (variances.sum() or 1), list(rates(model.kernel))
    cycles, lines = list(periods_of(model.kernel)), ["", "share  term"]
    for place in np.argsort(-shares, kind="stable")[:_SHOWN_TERMS]:
        if place == len(terms):
            lines.append(f"{shares[place]:5.0%}  the fixed effects")
            continue
        inside = set(map(id, terms[place]._walk()))
        own = [(column, rate) for kernel, column, rate in found if id(kernel) in inside]
        own.sort(key=lambda pair: -pair[1] * np.ptp(np.nan_to_num(X[:, pair[0]])))
        lengths = [
            f"{figure(1 / rate)}{unit_of(model.kernel, column)} in {names[column]}"
            for column, rate in own[:_SHOWN_LENGTHS]
        ]
        lengths += ["…"] if len(own) > _SHOWN_LENGTHS else []
        periods = [text for kernel, _, text in cycles if id(kernel) in inside]
        tail = f"; period {' and '.join(periods)}" if periods else ""
        tail += f"; length {', '.join(lengths)}" if lengths else ""
        lines.append(f"{shares[place]:5.0%}  {in_words(terms[place], _SHOWN_LENGTHS)}{tail}")
    if (smaller := len(shares) - _SHOWN_TERMS) > 0:
        lines.append(f"And {smaller} smaller terms.")
    return lines
