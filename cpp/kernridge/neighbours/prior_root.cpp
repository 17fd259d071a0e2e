#include "kernridge/neighbours/prior_root.hpp"

#include "kernridge/base/errors.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/point_subset.hpp"
#include "kernridge/linalg/matmul.hpp"
#include "kernridge/low_rank/pivoted_cholesky.hpp"
#include "kernridge/neighbours/column_scales.hpp"

namespace kernridge {
namespace {

// This share of k(x, x) is the rounding of what the pivots leave.
constexpr double kRoundingShare = 16 * kSmallestLocalRidge;

}  // namespace

PriorRoot::PriorRoot(const Kernel& kernel, const Points& points, Index neighbours, Index rank)
    : rank_(rank) {
  kernel.check(points, points);
  require(!points.is_sparse() && points.count > 0, "nearest rows need dense points");
  Vector scales = column_scales(kernel, points.dimension);
  if (scales.isZero(0)) scales.setOnes();
  const KdTree tree(points, scales);
  const Index n = tree.size();
  rows_ = tree.rows();
  {
    PivotedCholesky pivots(kernel, tree.points(), Vector::Ones(n), kRoundingShare, 0);
    while (pivots.grow(2 * kBlockUnit, rank - pivots.rank())) checkpoint();
    explained_.resize(pivots.rank(), n);
    for (Index first = 0; const Panels<double>& block : pivots.blocks().leading) {
      block.visit([&](Index i, Index k, double value) { explained_(first + k, i) = value; });
      first += block.cols;
    }
    if (pivots.leftover_trace() == 0) return;
  }
  const MaximinOrder order(tree, MaximinOrder::Spacings::rounded);
  sequence_ = every(n);
  std::ranges::stable_sort(sequence_, std::greater(), [&](Index i) { return order.spacings()[i]; });
  const Vector ridge =
      (kRoundingShare * kernel_diagonal(kernel, tree.points())).cwiseMax(kSmallestRidge);
  rest_.emplace(kernel, tree, order, ridge, neighbours, &explained_);
}

double PriorRoot::bytes(Index count, Index dimension, Index neighbours, Index rank) {
  return KdTree::bytes(count, dimension) + MaximinOrder::bytes(count) +
         SparseFactor::bytes(count, neighbours) + 8 * double(count) * double(2 * rank + 6);
}

Matrix PriorRoot::times(ConstView z) const {
  const Index n = std::ssize(rows_);
  require(z.rows() == n + rank_, "the numbers do not match the root");
  Matrix sorted = Matrix::Zero(n, z.cols()), out(n, z.cols());
  if (rest_) {
    for (Index i = 0; i < n; ++i) sorted.row(i) = z.row(rows_[i]);
    rest_->solve(sequence_, sorted);
  }
  matmul(writable(sorted), Update::add, view(explained_.transpose()),
         view(z.middleRows(n, explained_.rows())));
  for (Index i = 0; i < n; ++i) out.row(rows_[i]) = sorted.row(i);
  return out;
}

Matrix PriorRoot::transposed_times(ConstView a) const {
  const Index n = std::ssize(rows_);
  require(a.rows() == n, "the numbers do not match the root");
  Matrix sorted(n, a.cols()), out = Matrix::Zero(n + rank_, a.cols());
  for (Index i = 0; i < n; ++i) sorted.row(i) = a.row(rows_[i]);
  matmul(writable(out.middleRows(n, explained_.rows())), Update::assign, view(explained_),
         view(sorted));
  if (!rest_) return out;
  rest_->solve_transposed(sequence_, sorted);
  for (Index i = 0; i < n; ++i) out.row(rows_[i]) = sorted.row(i);
  return out;
}

}  // namespace kernridge
