#include "variance.hpp"

#include "kernridge/base/errors.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/linalg/cholesky.hpp"
#include "kernridge/linalg/triangular.hpp"

namespace kernridge::detail {
namespace {

// New rows are taken this many at a time: enough for the solve to run as matrix products.
constexpr Index kBatch = 8 * kBlockUnit;

LowerMatrix<double> factor_of(const RidgeSystem& system, double memory_limit) {
  require(system.kernel.is_definite(), "a variance needs a positive definite kernel, such as rbf");
  // A batch of kernel values, and the solve's copy of it.
  const double batch_bytes = 2 * sizeof(double) * double(kBatch * system.size());
  if (LowerMatrix<double>::bytes(system.size()) + batch_bytes > memory_limit) {
    throw MemoryLimitError(
        "A variance needs a Cholesky factor, which does not fit in the memory available (see "
        "memory_limit). Fit fewer rows.");
  }
  LowerMatrix<double> factor = system.build<double>();
  if (!factor_in_place(factor)) {
    throw ConditioningError("The system is too ill-conditioned for a variance. Raise alpha.");
  }
  return factor;
}

}  // namespace

PosteriorVariance::PosteriorVariance(const RidgeSystem& system, bool has_intercept,
                                     double memory_limit)
    : system_(system), factor_(factor_of(system, memory_limit)) {
  if (!has_intercept) return;
  whitened_ones_.setOnes(system.size());
  solve_in_place(factor_, writable(whitened_ones_), Sweep::forward);
}

Vector PosteriorVariance::at(const Points& x) const {
  Vector variance = kernel_diagonal(system_.kernel, x);
  for (Index first = 0; first < x.count; first += kBatch) {
    const Points batch{std::min(kBatch, x.count - first), x.dimension, x.row(first)};
    Matrix explained(system_.size(), batch.count);
    kernel_matrix(system_.kernel, system_.points, batch, writable(explained));
    solve_in_place(factor_, writable(explained), Sweep::forward);
    for (Index j = 0; j < batch.count; ++j) {
      variance[first + j] -= explained.col(j).squaredNorm();
      if (whitened_ones_.size() == 0) continue;
      const double shortfall = 1 - whitened_ones_.dot(explained.col(j));
      variance[first + j] += shortfall * shortfall / whitened_ones_.squaredNorm();
    }
  }
  if (!variance.allFinite()) throw kernel_overflow();
  return variance.cwiseMax(0);  // rounding can take it just below
}

}  // namespace kernridge::detail
