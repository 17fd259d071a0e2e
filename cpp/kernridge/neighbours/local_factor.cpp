#include "kernridge/neighbours/local_factor.hpp"

#include <cmath>

#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

using namespace simd;

// Columns are eliminated in groups, two packets down at a time, which fills eight registers.
constexpr Index kGroup = 4, kRun = 2 * kLanes;
// Gathering one point, and the square root and short loops of its column, which run at the latency
// of the processor and not at its speed.
constexpr double kFlopsPerColumn = 6000;
// So small a factor runs at about this fraction of the speed of a large product.
constexpr double kEfficiency = 0.3;

}  // namespace

double LocalFactor::flops(const Kernel& kernel, const Points& points, Index size, Index rank) {
  const double m = double(size);
  return m * (kFlopsPerColumn + m * kernel.flops_per_entry(points)) +
         m * m * (m / 3 + double(rank)) / kEfficiency;
}

void LocalFactor::factor(std::span<const Index> chosen) {
  build(chosen);
  for (Index first = 0; first < size_; first += kGroup) {
    subtract_earlier_columns(first);
    for (Index col = first; col < std::min(size_, first + kGroup); ++col) finish_column(first, col);
  }
}

void LocalFactor::build(std::span<const Index> chosen) {
  size_ = std::ssize(chosen);
  stride_ = round_up(size_, kBlockUnit);
  values_.resize(size_ * all_.dimension);
  for (Index i = 0; i < size_; ++i) {
    std::copy_n(all_.row(chosen[i]), all_.dimension, values_.data() + i * all_.dimension);
  }
  std::fill_n(storage_.reserve(stride_ * round_up(size_, kGroup)),
              stride_ * round_up(size_, kGroup), 0.0);
  least_pivots_.resize(size_);

  const Index rank = explained_ ? explained_->rows() : 0;
  const auto explained = Panels<double>::in(explained_rows_, size_, rank);
  explained.assign([&](Index i, Index k) { return (*explained_)(k, chosen[i]); });

  BlockBuilder builder(kernel_, points(), points());
  for (Index first = 0; first < size_; first += kPanelRows) {
    const Index end = std::min(size_, first + kPanelRows);
    const auto strip = Panels<double>::in(block_, end - first, end);
    builder.load_rows(first, strip.rows);
    builder.fill(0, strip);
    require_finite(strip);
    for (Index i = first; i < end; ++i) {
      double& diagonal = strip(i - first, i);
      least_pivots_[i] = std::max(ridge_[chosen[i]], kSmallestLocalRidge * diagonal);
      diagonal += least_pivots_[i];
    }
    if (rank > 0) {
      multiply(strip, Update::subtract, explained.row_range(first, kPanelRows),
               Operand<double>::transpose_of(explained));
    }
    for (Index col = 0; col < end; ++col)
      std::copy_n(strip.at(0, col), kPanelRows, column(col) + first);
  }
}

void LocalFactor::subtract_earlier_columns(Index first) {
  for (Index row = first / kRun * kRun; row < size_; row += kRun) {
    Packet upper[kGroup], lower[kGroup];
    KERNRIDGE_UNROLL
    for (Index j = 0; j < kGroup; ++j) {
      upper[j] = load(column(first + j) + row);
      lower[j] = load(column(first + j) + row + kLanes);
    }
    for (const double *earlier = column(0), *end = column(first); earlier < end;
         earlier += stride_) {
      const Packet top = load(earlier + row), bottom = load(earlier + row + kLanes);
      KERNRIDGE_UNROLL
      for (Index j = 0; j < kGroup; ++j) {
        const Packet factor = splat(earlier[first + j]);
        upper[j] = pnmadd(top, factor, upper[j]);
        lower[j] = pnmadd(bottom, factor, lower[j]);
      }
    }
    KERNRIDGE_UNROLL
    for (Index j = 0; j < kGroup; ++j) {
      pstoreu(column(first + j) + row, upper[j]);
      pstoreu(column(first + j) + row + kLanes, lower[j]);
    }
  }
}

// Whole packets are worked on, so entries above the diagonal get values, which nothing reads.
void LocalFactor::finish_column(Index first, Index col) {
  double* const own = column(col);
  double pivot = own[col];
  for (Index k = first; k < col; ++k) pivot -= column(k)[col] * column(k)[col];
  // No pivot is below its ridge, but for rounding. One far below it is all rounding, and dividing
  // the column by it would spread that, so the point is cut loose from the later ones.
  const bool sound = pivot > least_pivots_[col] / 2;
  const double root = std::sqrt(std::max(pivot, least_pivots_[col]));
  const Packet inverse = splat(sound ? 1 / root : 0);
  for (Index row = col / kLanes * kLanes; row < size_; row += kLanes) {
    Packet entries = load(own + row);
    for (Index k = first; k < col; ++k) {
      entries = pnmadd(load(column(k) + row), splat(column(k)[col]), entries);
    }
    pstoreu(own + row, pmul(entries, inverse));
  }
  own[col] = root;
}

void LocalFactor::forward(double* x, Index count) const {
  for (Index col = 0; col < count; ++col) {
    const double* own = column(col);
    const double value = x[col] /= own[col];
    for (Index row = col + 1; row < count; ++row) x[row] -= value * own[row];
  }
}

void LocalFactor::backward(double* x, Index count) const {
  using Run = Eigen::Map<const Vector>;
  for (Index col = count - 1; col >= 0; --col) {
    const double* own = column(col);
    const Index below = count - col - 1;
    x[col] = (x[col] - Run(own + col + 1, below).dot(Run(x + col + 1, below))) / own[col];
  }
}

}  // namespace kernridge
