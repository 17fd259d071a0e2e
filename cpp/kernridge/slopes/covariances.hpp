// Prior covariances among a function's values and slopes.
#pragma once

#include <cstdint>

#include "kernridge/linalg/lower_matrix.hpp"
#include "kernridge/slopes/smooth_kernel.hpp"

namespace kernridge::slopes {

// Each is weights·(f, ∇f) at one of the points. Those of one point are quickest side by side.
struct Functionals {
  ConstView points;            // points × coordinates, with each row in one piece
  ConstView weights;           // functionals × (1 + coordinates)
  const std::int64_t* owners;  // each one's point

  Index size() const { return weights.rows(); }
};

// out = the covariance of each of `rows` with each of `cols`.
void covariance_matrix(const SmoothKernel& kernel, const Functionals& rows, const Functionals& cols,
                       View out);

// Its diagonal, for equally many on both sides.
Vector covariance_pairs(const SmoothKernel& kernel, const Functionals& rows,
                        const Functionals& cols);

// The matrix among one set, plus diag(ridge).
LowerMatrix<double> covariance_tiles(const SmoothKernel& kernel, const Functionals& all,
                                     const Vector& ridge);

// The function Σ cov(f(x), functional) at each point x, in the first column of `out`. If that has
// more columns, they get the gradient.
void sum_at(const SmoothKernel& kernel, ConstView points, const Functionals& terms, View out);

}  // namespace kernridge::slopes
