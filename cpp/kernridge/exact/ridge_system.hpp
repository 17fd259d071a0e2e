#pragma once

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/linalg/lower_matrix.hpp"

namespace kernridge {

// The matrix A = K + diag(ridge). A row's ridge is alpha over its weight, so weights need no other
// code, and an extreme weight costs no accuracy.
struct RidgeSystem {
  const Kernel& kernel;
  Points points;
  Vector ridge;

  Index size() const { return points.count; }

  // A·v, without storing A.
  Matrix apply(const Matrix& v) const;

  // The lower triangle of A, or of S·A·S for S = diag(scaling). It is always computed in float64.
  template <class T>
  LowerMatrix<T> build(const Vector& scaling = {}) const;
};

}  // namespace kernridge
