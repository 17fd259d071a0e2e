"""An objective on plain rows, and its gradient beside finite differences of its height."""

import numpy as np

import reference
from kernridge._search.rows import TuningRows
from kernridge._search.table import Table


def table_of(X, y, weights, groups=None, splits=None):
    return Table(TuningRows(X, y, weights, groups, splits, np.arange(len(y))), None)


def evaluated(objective, kernel, alpha):
    return objective.evaluate(objective.reader(kernel)(None), alpha)


def both_gradients(objective, kernel, alpha, by_error):
    """For each value of y."""

    def height(point):
        return evaluated(objective, kernel.with_theta(point[1:]), np.exp(point[0])).height(by_error)

    found = evaluated(objective, kernel, alpha)
    expected = reference.finite_differences(height, np.append(np.log(alpha), kernel.theta))
    return found.gradient(by_error) / found.score.size, expected / found.score.size
