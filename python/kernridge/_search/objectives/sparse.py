"""The likelihood of all the rows of a map, through a sparse inverse factor.

Such data often vary on several scales at once. A block of rows shows only some of them.
"""

import numpy as np

from ..._runtime.loader import core
from ...kernels import Kernel
from .. import settings
from ..request import Request
from ..table import Table
from .all_rows import AllRows


class Sparse(AllRows):
    """Each row is scored given its neighbours among the earlier ones. They are found once, in the
    metric of `like`, so that all scores are comparable and smooth in the parameters."""

    def __init__(self, table: Table, request: Request, like: Kernel, most_rows: int) -> None:
        kernel = table.settle(like)
        points = kernel.features.of(table.rows.X)
        likelihood = core.SparseLikelihood(points, kernel.column_scales(points), most_rows)
        super().__init__(table, np.arange(len(points)), request, likelihood)
        self.count = likelihood.count

    def price_of_work(self, kernel: Kernel) -> float:
        return settings.PRICE_OF_A_SPARSE_TERM * self.count * len(kernel.terms)
