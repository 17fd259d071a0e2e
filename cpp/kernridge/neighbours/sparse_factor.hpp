// Vecchia's approximation (JRSS B 50, 1988) as a sparse inverse Cholesky factor: A⁻¹ ≈ UᵀU, where
// row i of U takes from a point's value what its nearest predecessors predict, and divides by the
// deviation of what is left. Of all factors with its pattern it is the nearest to A in
// Kullback-Leibler divergence (Schäfer, Katzfuss and Owhadi, arXiv 2004.14455).
#pragma once

#include <cstdint>

#include "kernridge/neighbours/local_factor.hpp"
#include "kernridge/neighbours/maximin.hpp"

namespace kernridge {

// Rows are the tree's positions.
class SparseFactor {
 public:
  using Position = std::int32_t;

  // A = K + diag(ridge), less the Gram matrix of the columns of `explained`, if that is given.
  SparseFactor(const Kernel& kernel, const KdTree& tree, const MaximinOrder& order,
               const Vector& ridge, Index neighbours, const Matrix* explained = nullptr);

  static double bytes(Index size, Index neighbours) {
    return double(size) * double(neighbours + 1) * (sizeof(double) + sizeof(Position));
  }

  // To order the points and build it, where they fill so many dimensions.
  static double flops(const Kernel& kernel, const Points& points, Index neighbours, Index rank,
                      double dimension);
  static double product_flops(Index size, Index neighbours);

  // U·x and Uᵀ·x.
  Matrix times(const Matrix& x) const;
  Matrix transposed_times(const Matrix& x) const;
  // out = U·xᵀ, for x whose columns are contiguous.
  void times_transposed(ConstView x, Panels<double> out) const;
  // x ← U⁻¹·x and x ← U⁻ᵀ·x, given all the positions in the maximin order.
  void solve(std::span<const Index> sequence, Matrix& x) const;
  void solve_transposed(std::span<const Index> sequence, Matrix& x) const;

 private:
  double own_weight(Index row) const;

  Index size_, width_;
  // `width_` of each for a row. A row with too few predecessors ends in weights of zero.
  Buffer<Position> positions_;
  Buffer<double> weights_;
};

}  // namespace kernridge
