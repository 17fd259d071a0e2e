"""The leading eigenpairs of a symmetric operator, by a restarted block Krylov method.

SciPy's ARPACK is as fast on the same product, but it follows one vector and can miss copies of a
repeated eigenvalue without a word. Grids and factorial designs have those, and a block finds them.
"""

from collections.abc import Callable

import numpy as np

from .._runtime.loader import core
from .._runtime.progress import report
from .._runtime.types import Floats

# The basis is cut back to its best third when it reaches this many blocks.
_MOST_BLOCKS = 12


def basis_size(count: int) -> int:
    return _MOST_BLOCKS * _block_size(count)


def _block_size(count: int) -> int:
    return max(8, count + count // 4)


def _orthonormal(block: Floats, basis: Floats) -> Floats:
    """Twice, because the first round can turn rounding errors into whole directions."""
    for _ in range(2):
        block = np.linalg.qr(block - core.matmul(basis, core.matmul(basis.T, block)))[0]
    return block


def leading_eigenpairs(
    apply: Callable[[Floats], Floats],
    size: int,
    count: int,
    tolerance: float,
    noise: float,
    max_steps: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats] | None:
    """The `count` largest eigenvalues, descending, and their vectors; or None if unconverged.

    A pair has converged when its residual is within `tolerance` of its value, or below `noise`.
    """
    width, most = _block_size(count), basis_size(count)
    basis, images = np.empty((2, most, size)).transpose(0, 2, 1)
    projected, used = np.empty((most, most)), 0
    block = rng.standard_normal((size, width))
    for _ in range(max_steps):
        fresh = slice(used, used + block.shape[1])
        basis[:, fresh] = _orthonormal(block, basis[:, :used])
        images[:, fresh] = apply(basis[:, fresh])
        used = fresh.stop
        projected[:used, fresh] = core.matmul(basis[:, :used].T, images[:, fresh])
        projected[fresh, :used] = projected[:used, fresh].T.copy()
        values, mixes = core.eigendecompose_in_place(projected[:used, :used].copy())
        values, mixes = values[::-1], mixes[:, ::-1].copy()

        vectors = core.matmul(basis[:, :used], mixes[:, :width])
        block = core.matmul(images[:, :used], mixes[:, :width]) - vectors * values[:width]
        goals = np.maximum(tolerance * np.abs(values[:width]), noise)
        shortfall = np.linalg.norm(block, axis=0) / goals
        if shortfall[:count].max() <= 1:
            return values[:count], vectors[:, :count]
        report("finding components", 1 + np.log(shortfall[:count].max()) / np.log(tolerance))
        block = block[:, shortfall > 1]
        if used + width > most:
            kept = most // 3
            basis[:, :kept] = core.matmul(basis[:, :used], mixes[:, :kept])
            images[:, :kept] = core.matmul(images[:, :used], mixes[:, :kept])
            projected[:kept, :kept], used = np.diag(values[:kept]), kept
    return None
