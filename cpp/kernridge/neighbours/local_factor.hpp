#pragma once

#include <span>

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/tiles/panels.hpp"

namespace kernridge {

// A ridge below this share of k(x, x) is lost in the rounding of a small Cholesky factor.
inline constexpr double kSmallestLocalRidge = 64 * kEpsilon;
// A ridge near the smallest float would have no finite reciprocal, or sum of them.
inline constexpr double kSmallestRidge = 1e-290;

// The Cholesky factor L of K + diag(ridge) on a few points, for use on one thread, again and again.
// A ridge too small to keep the matrix definite in float64 is raised, so nothing breaks down.
class LocalFactor {
 public:
  // `explained` has a column for each point, and its Gram matrix is taken away from K. It may be
  // null. Points are dense. The arguments must outlive the factor.
  LocalFactor(const Kernel& kernel, const Points& points, const Vector& ridge,
              const Matrix* explained = nullptr)
      : kernel_(kernel), all_(points), ridge_(ridge), explained_(explained) {}

  static double flops(const Kernel& kernel, const Points& points, Index size, Index rank = 0);

  void factor(std::span<const Index> chosen);

  Index size() const { return size_; }
  // The chosen points.
  Points points() const { return {size_, all_.dimension, values_.data()}; }
  double operator()(Index row, Index col) const { return column(col)[row]; }

  // x ← L⁻¹x and x ← L⁻ᵀx, for the leading `count` rows and columns of L.
  void forward(double* x, Index count) const;
  void backward(double* x, Index count) const;

 private:
  double* column(Index col) const { return storage_.data() + col * stride_; }
  void build(std::span<const Index> chosen);
  void subtract_earlier_columns(Index first);
  void finish_column(Index first, Index col);

  const Kernel& kernel_;
  Points all_;
  const Vector& ridge_;
  const Matrix* explained_;
  Index size_ = 0, stride_ = 0;
  std::vector<double> values_, least_pivots_;
  Buffer<double> storage_, block_, explained_rows_;
};

}  // namespace kernridge
