#pragma once

#include <vector>

#include "kernridge/kernels/points.hpp"

namespace kernridge::series {

// Rows in the order of their times. Equal times keep the order of their rows.
class Timeline {
 public:
  // The points must outlive it: times that are in order already are not copied.
  Timeline(const Points& points, Index column);
  // The rows of both, with those of `second` numbered after those of `first`.
  Timeline(const Timeline& first, const Timeline& second);

  static bool is_sorted(const Points& points, Index column);
  static double sorting_flops(Index count);
  // While it sorts or merges.
  static double bytes(Index count) { return 2 * sizeof(Entry) * double(count); }

  Index size() const { return size_; }
  double time(Index position) const {
    return entries_.empty() ? times_[position * stride_] : entries_[position].time;
  }
  Index row(Index position) const { return entries_.empty() ? position : entries_[position].row; }
  bool keeps_order() const { return entries_.empty(); }

 private:
  struct Entry {
    double time;
    Index row;
    bool operator<(const Entry& other) const { return time < other.time; }
  };

  Index size_, stride_ = 0;
  const double* times_ = nullptr;
  std::vector<Entry> entries_;
};

}  // namespace kernridge::series
