#include "kernridge/multipole/sites.hpp"

#include <algorithm>
#include <bit>

#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/point_subset.hpp"

namespace kernridge::multipole {
namespace {

constexpr Index kRowsPerTask = Index{1} << 16;
// Reaching one number at a random place in memory, in flops.
constexpr double kRandomAccessFlops = 300;

// Knuth's multiplicative hash. The shift lets the high bits, where round numbers differ, mix too.
std::uint64_t hash(const double* point, Index dimension) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  std::uint64_t state = 0;
  for (Index k = 0; k < dimension; ++k) {
    state = (state ^ std::bit_cast<std::uint64_t>(point[k])) * kGoldenRatio;
    state = (state ^ (state >> 32)) * kGoldenRatio;
  }
  return state >> 16;
}

}  // namespace

Sites::Sites(const Points& rows, std::span<const Index> columns)
    : dimension_(std::ssize(columns)),
      coordinates_(rows.count * dimension_),
      site_of_row_(rows.count) {
  std::vector<Index> slots(2 * rows.count, -1);
  Index distinct = 0;
  for (Index row = 0; row < rows.count; ++row) {
    double* point = coordinates_.data() + distinct * dimension_;
    for (Index k = 0; k < dimension_; ++k) point[k] = rows.row(row)[columns[k]];
    std::size_t slot = hash(point, dimension_) % slots.size();
    while (slots[slot] >= 0 && !std::equal(point, point + dimension_, at(slots[slot]))) {
      if (++slot == slots.size()) slot = 0;
    }
    if (slots[slot] < 0) slots[slot] = distinct++;
    site_of_row_[row] = slots[slot];
    if (row % kRowsPerTask == 0) checkpoint();
  }
  labels_ = every(distinct);
}

Index Sites::partition(Range range, Index axis, double cut) {
  // Swapping every site, wanted or not, is faster than a branch that cannot be predicted.
  Index front = range.first;
  for (Index site = range.first; site < range.end(); ++site) {
    double *from = &coordinates_[site * dimension_], *to = &coordinates_[front * dimension_];
    const bool below = from[axis] < cut;
    for (Index k = 0; k < dimension_; ++k) std::swap(from[k], to[k]);
    std::swap(labels_[site], labels_[front]);
    front += below;
  }
  return front - range.first;
}

void Sites::fix_order() {
  std::vector<Index> place(count());
  for (Index site = 0; site < count(); ++site) place[labels_[site]] = site;
  checkpoint();
  for (Index& site : site_of_row_) site = place[site];
}

Matrix Sites::merge(ConstView v) const {
  Matrix sums = Matrix::Zero(count(), v.cols());
  parallel_for(v.cols(), kRandomAccessFlops * double(v.size()), [&](Index column) {
    for (Index row = 0; row < v.rows(); ++row) sums(site_of_row_[row], column) += v(row, column);
  });
  return sums;
}

void Sites::spread(const Matrix& values, View out) const {
  const double flops = kRandomAccessFlops * double(out.size());
  parallel_for(ceil_div(out.rows(), kRowsPerTask), flops, [&](Index task) {
    const Index first = task * kRowsPerTask, end = std::min(out.rows(), first + kRowsPerTask);
    for (Index column = 0; column < out.cols(); ++column) {
      for (Index row = first; row < end; ++row) {
        out(row, column) += values(site_of_row_[row], column);
      }
    }
  });
}

}  // namespace kernridge::multipole
