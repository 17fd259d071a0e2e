#pragma once

#include <span>
#include <vector>

#include "kernridge/kernels/points.hpp"

namespace kernridge::multipole {

// A run of consecutive sites.
struct Range {
  Index first, count;

  Index end() const { return first + count; }
};

// The distinct points among some columns of the rows, in an order that keeps neighbours together.
// Repeats are merged because no box, however small, would separate them.
class Sites {
 public:
  Sites(const Points& rows, std::span<const Index> columns);

  Points points() const { return {count(), dimension_, coordinates_.data()}; }
  Index count() const { return std::ssize(labels_); }
  const double* at(Index site) const { return coordinates_.data() + site * dimension_; }

  // Moves the sites that lie below `cut` to the front of the range, and returns their number.
  // Threads may do this to ranges that do not overlap.
  Index partition(Range range, Index axis, double cut);
  // Call this after the last partition, and before the next two.
  void fix_order();

  // One row for each site: the sum of its rows of v.
  Matrix merge(ConstView v) const;
  // Adds each site's values to all of its rows.
  void spread(const Matrix& values, View out) const;

  // At most what this holds at any time.
  static double bytes(Index rows, Index dimension) { return 8.0 * double(rows * (dimension + 4)); }

 private:
  Index dimension_;
  std::vector<double> coordinates_;
  std::vector<Index> labels_;  // where each site stood before the partitions
  std::vector<Index> site_of_row_;
};

}  // namespace kernridge::multipole
