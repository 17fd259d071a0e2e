#include "kernridge/series/timeline.hpp"

#include <algorithm>
#include <cmath>

#include "kernridge/base/parallel.hpp"

namespace kernridge::series {
namespace {

// A comparison whose outcome the processor cannot foresee.
constexpr double kComparisonFlops = 200;
// A few milliseconds of sorting.
constexpr Index kRowsInARun = 1 << 15;

}  // namespace

bool Timeline::is_sorted(const Points& points, Index column) {
  const double* times = points.values + column;
  for (Index i = 1; i < points.count; ++i) {
    if (times[i * points.dimension] < times[(i - 1) * points.dimension]) return false;
  }
  return true;
}

double Timeline::sorting_flops(Index count) {
  return kComparisonFlops * double(count) * std::log2(double(count + 1));
}

Timeline::Timeline(const Points& points, Index column)
    : size_(points.count), stride_(points.dimension), times_(points.values + column) {
  if (is_sorted(points, column)) return;
  entries_.resize(size_);
  const auto at = [&](Index position) { return entries_.begin() + std::min(position, size_); };
  parallel_for(ceil_div(size_, kRowsInARun), sorting_flops(size_), [&](Index run) {
    const Index first = run * kRowsInARun, end = std::min(size_, first + kRowsInARun);
    for (Index i = first; i < end; ++i) entries_[i] = {times_[i * stride_], i};
    std::stable_sort(at(first), at(end));
  });
  for (Index length = kRowsInARun; length < size_; length *= 2) {
    parallel_for(ceil_div(size_, 2 * length), kComparisonFlops * double(size_), [&](Index pair) {
      const Index first = 2 * pair * length;
      std::inplace_merge(at(first), at(first + length), at(first + 2 * length));
    });
  }
}

Timeline::Timeline(const Timeline& first, const Timeline& second)
    : size_(first.size() + second.size()) {
  entries_.reserve(size_);
  for (Index i = 0, j = 0; i + j < size_;) {
    if (j == second.size() || (i < first.size() && first.time(i) <= second.time(j))) {
      entries_.push_back({first.time(i), first.row(i)});
      ++i;
    } else {
      entries_.push_back({second.time(j), first.size() + second.row(j)});
      ++j;
    }
  }
}

}  // namespace kernridge::series
