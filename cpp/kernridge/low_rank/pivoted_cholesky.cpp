#include "kernridge/low_rank/pivoted_cholesky.hpp"

#include <numeric>
#include <utility>

#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/point_subset.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {

PivotedCholesky::PivotedCholesky(const Kernel& kernel, const Points& points, Vector weights,
                                 double tolerance, std::uint64_t seed)
    : kernel_(kernel),
      points_(points),
      weights_(std::move(weights)),
      leftover_(kernel_diagonal(kernel, points)),
      negligible_(tolerance * leftover_),
      random_(seed) {}

bool PivotedCholesky::grow(Index proposals, Index most) {
  if (!(leftover_trace() > 0 && leftover_trace() < kInfinity) || most <= 0) return false;
  Matrix factor;
  const std::vector<Index> accepted = thin(propose(proposals), most, factor);
  if (!accepted.empty()) append(accepted, factor);
  return true;
}

bool PivotedCholesky::go_on_in_single() {
  // Less than this share of what a point has left now will be the rounding of later columns.
  constexpr double kSmallestShare = 256 * double(std::numeric_limits<float>::epsilon());
  constexpr double kWidestRange = 1e20;
  const double largest = leftover_.maxCoeff();
  if (!(largest > 1 / kWidestRange && largest < kWidestRange)) return false;
  negligible_ =
      negligible_.cwiseMax(kSmallestShare * leftover_).cwiseMax(largest / std::sqrt(kWidestRange));
  grows_in_single_ = true;
  return true;
}

std::vector<Index> PivotedCholesky::propose(Index count) {
  Vector cumulative = leftover_.cwiseProduct(weights_);
  std::partial_sum(cumulative.begin(), cumulative.end(), cumulative.begin());
  std::vector<Index> candidates(count);
  for (Index& candidate : candidates) {
    const double position = uniform() * cumulative[cumulative.size() - 1];
    candidate =
        std::upper_bound(cumulative.begin(), cumulative.end() - 1, position) - cumulative.begin();
  }
  return candidates;
}

Panels<double> PivotedCholesky::factor_rows(const std::vector<Index>& chosen,
                                            Buffer<double>& storage) const {
  const auto rows = Panels<double>::in(storage, std::ssize(chosen), rank());
  if (rows.count() > 0) rows.row_range((rows.count() - 1) * kPanelRows, 1).set_zero();
  if (remote_ && rank() > 0) {
    const Matrix fetched = remote_->rows_at(chosen);
    rows.assign([&](Index i, Index j) { return fetched(i, j); });
  }
  Index col = 0;
  const auto gather = [&](auto block) {
    for (Index i = 0; i < rows.rows; ++i) {
      const auto* from = &block(chosen[i], 0);
      double* to = &rows(i, col);
      for (Index j = 0; j < block.cols; ++j) to[j * kPanelRows] = from[j * block.kHeight];
    }
    col += block.cols;
  };
  std::ranges::for_each(blocks_.leading, gather);
  std::ranges::for_each(blocks_.trailing, gather);
  return rows;
}

Matrix PivotedCholesky::pivot_factor() const {
  Buffer<double> storage;
  Matrix factor(rank(), rank());
  factor_rows(pivots_, storage).visit([&](Index i, Index j, double value) {
    factor(i, j) = i >= j ? value : 0;
  });
  return factor;
}

Matrix PivotedCholesky::leftover_block(const std::vector<Index>& chosen) const {
  const Index size = std::ssize(chosen);
  const PointSubset subset(points_, chosen);
  BlockBuilder builder(kernel_, subset.points(), subset.points());
  builder.load_rows(0, size);
  const Panels<double> block = builder.values(0, size);
  Buffer<double> storage;
  const Panels<double> rows = factor_rows(chosen, storage);
  multiply(block, Update::subtract, rows, Operand<double>::transpose_of(rows));
  Matrix dense(size, size);
  block.visit([&](Index i, Index j, double value) { dense(i, j) = value; });
  return dense;
}

// Returns the accepted candidates, and in `factor` the Cholesky factor of their leftover block.
std::vector<Index> PivotedCholesky::thin(const std::vector<Index>& candidates, Index most,
                                         Matrix& factor) {
  Matrix h = leftover_block(candidates);
  const Vector drawn_with = h.diagonal();
  const Index size = h.rows();
  std::vector<Index> kept, accepted;
  for (Index i = 0; i < size && std::ssize(kept) < most; ++i) {
    const double negligible = negligible_[candidates[i]];
    if (!(drawn_with[i] > negligible)) leftover_[candidates[i]] = 0;
    if (!(h(i, i) > std::max(negligible, uniform() * drawn_with[i]))) continue;
    h.col(i).tail(size - i) /= std::sqrt(h(i, i));
    for (Index j = i + 1; j < size; ++j)
      h.col(j).tail(size - j) -= h(j, i) * h.col(i).tail(size - j);
    kept.push_back(i);
    accepted.push_back(candidates[i]);
  }
  factor = h(kept, kept);
  return accepted;
}

void PivotedCholesky::append(const std::vector<Index>& accepted, const Matrix& factor) {
  if (remote_) {
    leftover_ += remote_->append(accepted, factor);
  } else {
    const PointSubset subset(points_, accepted);
    Buffer<double> row_storage;
    const thin::Pivots pivots{subset.points(), factor_rows(accepted, row_storage), view(factor)};
    const auto add_block = [&]<class T>(Buffer<T>& storage, thin::BlocksOf<T>& blocks) {
      const auto fresh = Panels<T>::in(storage, points_.count, factor.cols());
      thin::fill_next_columns(kernel_, points_, blocks_, pivots, fresh, leftover_);
      blocks.push_back(fresh);
    };
    if (grows_in_single_) {
      add_block(single_storage_.emplace_back(), blocks_.trailing);
    } else {
      add_block(storage_.emplace_back(), blocks_.leading);
    }
  }
  leftover_ = (leftover_.array() > negligible_.array()).select(leftover_, 0);
  for (const Index pivot : accepted) leftover_[pivot] = 0;
  pivots_.insert(pivots_.end(), accepted.begin(), accepted.end());
}

// Computing the columns again where they are to lie is quicker than sending them.
void PivotedCholesky::move_rows_to(RemoteRows& remote) {
  const Matrix triangle = pivot_factor();
  const std::vector<Panels<double>> shapes = std::exchange(blocks_.leading, {});
  storage_.clear();
  return_freed_memory();
  remote_ = &remote;
  for (Index first = 0; const Panels<double>& block : shapes) {
    const auto begin = pivots_.begin() + first;
    remote.append({begin, begin + block.cols},
                  triangle.block(first, first, block.cols, block.cols));
    first += block.cols;
  }
}

}  // namespace kernridge
