#pragma once

#include "kernridge/kernels/stored_kernel.hpp"
#include "kernridge/linalg/lower_matrix.hpp"

namespace kernridge {

// The matrix A = K + diag(ridge). A row's ridge is alpha over its weight, so weights need no other
// code, and an extreme weight costs no accuracy.
struct RidgeSystem {
  const Kernel& kernel;
  Points points;
  Vector ridge;
  std::shared_ptr<const StoredKernel<double>> kept = nullptr;  // read in place of the kernel

  Index size() const { return points.count; }

  // The same system, with K computed now and kept.
  RidgeSystem with_kept_kernel() const;

  // A·v.
  Matrix apply(const Matrix& v) const;

  // The lower triangle of A, or of S·A·S for S = diag(scaling). It is always computed in float64.
  template <class T>
  LowerMatrix<T> build(const Vector& scaling = {}) const;
};

}  // namespace kernridge
