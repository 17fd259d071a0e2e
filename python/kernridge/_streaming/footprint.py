"""The bytes that each way of fitting holds at its peak."""

from .._data.points import values_per_row
from .._data.source import block_rows
from .._runtime.loader import core
from .featurizer import Featurizer
from .passes import sketch_size
from .plan import checks_alongside
from .reservoir import capacity

# These mirror FeatureGram::add_rows, which transposes a chunk of rows and gives each thread a
# block, and misfit_product, which keeps a sum for each of at most so many runs of rows.
_THREAD_ROWS, _LEAST_CHUNK_BLOCKS, _MISFIT_SUMS, _LEAST_MISFIT_ROWS = 96, 10, 64, 24
# FeatureGram rounds each sketch up to a multiple of this many rows.
_SKETCH_GROUP = 128
# A block is read, cut into folds, hashed, scaled and handed to the core. A sample is not cut.
_COPIES_OF_A_BLOCK, _COPIES_OF_A_SAMPLE = 6, 5
# Carrying sums over holds this many matrices of old by new features.
_CARRY_COPIES = 8
# Conjugate gradients, and the maps around it, hold this many copies of the unknowns.
_ITERATION_COPIES = 16
# The curves and scaled errors that calibrate one target's intervals, at most.
_CALIBRATION_BYTES = 40_000


def sample_bytes(rows: int, values: float) -> float:
    """For working on so many rows, with so many stored values each in X and y."""
    return _COPIES_OF_A_SAMPLE * 8 * rows * values


def _basis_and_block(featurizer: Featurizer) -> tuple[float, int]:
    """The bytes of the basis, the reservoir and the rows being read, and how many those are."""
    basis = featurizer.basis
    features, values = len(basis), values_per_row(basis.points)
    factor = 0 if basis.triangle is None else basis.triangle.nbytes + core.factor_bytes(features)
    rows = block_rows(values, featurizer.targets)
    both = values + featurizer.targets
    kept = 8 * both * capacity(features, both) + _CALIBRATION_BYTES * featurizer.targets
    return factor + 2 * 8 * features * values + kept + _COPIES_OF_A_BLOCK * 8 * rows * both, rows


def _summing(featurizer: Featurizer) -> float:
    threads = core.max_threads()
    return 8 * featurizer.width * _THREAD_ROWS * (max(_LEAST_CHUNK_BLOCKS, 2 * threads) + threads)


def _solving(featurizer: Featurizer, least_squares: bool) -> float:
    """Beside the folds' own matrices: their total, a sum of some, and one inverse."""
    features = len(featurizer.basis)
    inverse = 8 * features**2 + core.factor_bytes(features)
    if least_squares:
        inverse = max(core.eigensolver_bytes(features), 4 * 8 * features**2)
    return 8 * featurizer.width**2 + inverse + 5 * 8 * features * featurizer.targets


def direct_bytes(featurizer: Featurizer, folds: int, least_squares: bool) -> float:
    # Each fold has a dense matrix, and first its accumulator and at last its packed triangle.
    each = 8 * featurizer.width**2 + core.factor_bytes(featurizer.width)
    working = max(_summing(featurizer), _solving(featurizer, least_squares))
    return _basis_and_block(featurizer)[0] + folds * each + working


def iteration_bytes(
    featurizer: Featurizer, alphas: int, columns: int, least_squares: bool
) -> float:
    """For so many distinct alphas, on so many columns of unknowns."""
    features, width = len(featurizer.basis), featurizer.width
    held, rows = _basis_and_block(featurizer)
    sketches = 8 * width * (sketch_size(features) + 2 * _SKETCH_GROUP)
    sketching = sketches + _summing(featurizer) + core.factor_bytes(width)
    partial_sums = min(_MISFIT_SUMS, rows // _LEAST_MISFIT_ROWS + 1)
    widest = columns * (2 if checks_alongside(columns) else 1)
    unknowns = 8 * widest * (features * (_ITERATION_COPIES + partial_sums) + 2 * rows)
    iterating = _solving(featurizer, least_squares) + alphas * core.factor_bytes(features)
    return held + 2 * 8 * width**2 + max(sketching, iterating + unknowns)


def carry_bytes(old: Featurizer, new_features: int, folds: int) -> float:
    joint, larger = len(old.basis) + new_features, max(len(old.basis), new_features)
    sums = 2 * folds * 8 * (larger + old.targets) ** 2
    working = 8 * joint**2 + core.factor_bytes(joint) + _CARRY_COPIES * 8 * larger**2
    return 2 * _basis_and_block(old)[0] + sums + working
