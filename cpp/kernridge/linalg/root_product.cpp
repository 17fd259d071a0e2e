#include "kernridge/linalg/root_product.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/linalg/cholesky.hpp"
#include "kernridge/linalg/matmul.hpp"
#include "kernridge/linalg/symmetric_products.hpp"

namespace kernridge {
namespace {

// Without pivoting, a pivot below this share of the largest entry has lost half of its digits.
constexpr double kSmallestPlainPivot = 1e-8;
// Any row with this share of the largest leftover may be a pivot. Taking the very largest would let
// rounding break the ties of a regular grid.
constexpr double kPivotShare = 0.113;

Matrix lower_product(const LowerMatrix<double>& factor, ConstView z) {
  Matrix out(z.rows(), z.cols());
  parallel_for(factor.tiles(), double(z.rows() * z.size()), [&](Index i) {
    factor.tile(i, i).visit([](Index row, Index col, double& value) {
      if (col > row) value = 0;
    });
    const Panels<double> rows = factor.tile_row(i);
    Buffer<double> storage;
    const auto sums = Panels<double>::in(storage, rows.rows, z.cols());
    multiply(sums, Update::assign, rows, Operand<double>::of(z));
    sums.visit([&](Index row, Index t, double sum) { out(i * factor.tile_size() + row, t) = sum; });
  });
  return out;
}

// Neighbouring rows are often alike, so candidates are taken in an order that scatters them.
std::vector<Index> scattered_rows(Index count) {
  Index step = Index(double(count) / std::numbers::phi);
  while (std::gcd(step, count) != 1) ++step;
  std::vector<Index> rows(count);
  for (Index k = 0; k < count; ++k) rows[k] = k * step % count;
  return rows;
}

// Each column of the root meets its pivot's row of z.
Matrix pivoted_product(ConstView a, ConstView z) {
  const Index n = a.rows();
  const std::vector<Index> order = scattered_rows(n);
  Vector leftover = a.diagonal().cwiseMax(0.0);
  const double rounding = kEpsilon * std::sqrt(double(n)) * leftover.maxCoeff();
  Matrix root(n, n), weights(n, z.cols()), block(n, kBlockUnit);
  Index rank = 0;
  Stage stage("factoring", double(n));
  while (leftover.maxCoeff() > rounding) {
    const double least = kPivotShare * leftover.maxCoeff();
    std::vector<Index> candidates;
    for (const Index row : order) {
      if (leftover[row] > least && std::ssize(candidates) < kBlockUnit) candidates.push_back(row);
    }
    const Index count = std::ssize(candidates), first = rank;
    Matrix known(rank, count);
    for (Index j = 0; j < count; ++j) {
      block.col(j) = a.row(candidates[j]);
      known.col(j) = root.row(candidates[j]).head(rank);
    }
    matmul(writable(block.leftCols(count)), Update::subtract, view(root.leftCols(rank)),
           view(known));
    for (Index j = 0; j < count; ++j) {
      const Index pivot = candidates[j];
      if (!(leftover[pivot] > least)) continue;
      for (Index k = first; k < rank; ++k) block.col(j) -= root(pivot, k) * root.col(k);
      // No row can give more than it has left, though rounding may ask for it.
      const Vector most = leftover.cwiseSqrt();
      root.col(rank) = (block.col(j) / most[pivot]).cwiseMin(most).cwiseMax(-most);
      leftover = (leftover - root.col(rank).cwiseAbs2()).cwiseMax(0.0);
      leftover[pivot] = 0;
      weights.row(rank++) = z.row(pivot);
    }
    stage.reach(double(rank));
    checkpoint();
  }
  Matrix out(n, z.cols());
  matmul(writable(out), Update::assign, view(root.leftCols(rank)), view(weights.topRows(rank)));
  return out;
}

}  // namespace

Matrix root_product(ConstView a, ConstView z) {
  {
    LowerMatrix<double> factor = to_tiles(a);
    const double smallest = kSmallestPlainPivot * a.diagonal().maxCoeff();
    if (factor_in_place(factor, smallest)) return lower_product(factor, z);
  }
  return pivoted_product(a, z);
}

}  // namespace kernridge
