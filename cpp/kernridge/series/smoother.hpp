// All that a factor of A = K + diag(ridge) gives, for a state-space kernel, in time linear in the
// rows and without storing the factor.
#pragma once

#include "kernridge/series/state_space.hpp"
#include "kernridge/series/timeline.hpp"

namespace kernridge::series {

struct Wanted {
  bool likelihood = false, solution = false, diagonal = false, slopes = false;
};

struct Smoothed {
  double log_determinant = 0;  // NaN where rounding has left A indefinite
  Matrix gram;                 // yᵀA⁻¹y, which comes with it
  Matrix solution;             // A⁻¹y
  // That of A⁻¹, and then the function's posterior variance at each row that has no ridge.
  Vector diagonal;
  Slopes slopes;  // of log |A| + tr(yᵀA⁻¹y)
};

// The ridge and y cover the first rows of the timeline, and any others are not observed.
Smoothed smooth(const StateSpace& model, const Timeline& line, const Vector& ridge, ConstView y,
                Wanted wanted);

double smoothing_flops(const StateSpace& model, Index rows, Index columns);
// Besides the timeline and the results.
double smoothing_bytes(const StateSpace& model, Index rows, Index columns, Wanted wanted);

// L with L·Lᵀ = a, for a positive semidefinite matrix. A pivot lost in rounding counts as zero.
template <class Square>
Square semidefinite_root(const Square& a) {
  Square root = Square::Zero(a.rows(), a.cols());
  for (Index j = 0; j < a.rows(); ++j) {
    for (Index i = j; i < a.rows(); ++i) root(i, j) = a(i, j);
    for (Index k = 0; k < j; ++k) {
      for (Index i = j; i < a.rows(); ++i) root(i, j) -= root(i, k) * root(j, k);
    }
    const double scale = root(j, j) > kEpsilon * std::abs(a(j, j)) ? 1 / std::sqrt(root(j, j)) : 0;
    root.col(j) *= scale;
  }
  return root;
}

}  // namespace kernridge::series
