// A k-d tree (Bentley, 1975) whose boxes are halved along their longest side, so that they stay
// about square where the points cluster, and copies of a point stay together.
#pragma once

#include <algorithm>
#include <vector>

#include "kernridge/kernels/points.hpp"

namespace kernridge {

struct Neighbour {
  double squared_distance;
  Index position;
};

// It holds a copy of the points, sorted so that each box is a run of positions.
class KdTree {
 public:
  struct Box {
    Index first, end;  // positions
    Index left = 0;    // its halves are boxes `left` and `left + 1`; zero in a leaf

    Index size() const { return end - first; }
  };

  // Distance is Euclidean, after each column's difference is multiplied by its scale. Points are
  // dense.
  KdTree(const Points& points, Vector scales);

  static double bytes(Index count, Index dimension);
  static double flops(Index count, Index dimension);

  Index size() const { return std::ssize(rows_); }
  Points points() const { return {size(), scales_.size(), values_.data()}; }
  const Vector& scales() const { return scales_; }
  // The original row at each position.
  const std::vector<Index>& rows() const { return rows_; }

  // Box 0 is the root, and a box stands before its halves.
  const std::vector<Box>& boxes() const { return boxes_; }
  // A box's lowest and highest corner.
  Points corners(Index box) const { return {2, scales_.size(), low(box)}; }

  double squared_distance(const double* x, const double* z) const {
    double sum = 0;
    for (Index k = 0; k < scales_.size(); ++k) sum += square((x[k] - z[k]) * scales_[k]);
    return sum;
  }
  double squared_distance_to_box(const double* x, Index box) const {
    const double *from = low(box), *to = from + scales_.size();
    double sum = 0;
    for (Index k = 0; k < scales_.size(); ++k) {
      sum += square((x[k] - std::min(std::max(x[k], from[k]), to[k])) * scales_[k]);
    }
    return sum;
  }

  // Which points a search may find: those whose priority is above `priority`, or equal to it at a
  // position before `position`.
  struct Filter {
    const double* priorities;
    const Index* foremost;  // for each box, the position that passes if any does
    double priority;
    Index position;

    bool passes(Index at) const {
      return priorities[at] > priority || (priorities[at] == priority && at < position);
    }
  };

  // Fills `found` with at most `count` points nearest to x, the nearest first. It skips those whose
  // squared distance is at most `squared_hole`.
  void nearest(const double* x, Index count, std::vector<Neighbour>& found,
               const Filter* filter = nullptr, double squared_hole = -1) const;

 private:
  static double square(double x) { return x * x; }
  const double* low(Index box) const { return corners_.data() + 2 * box * scales_.size(); }
  void measure(Index box);
  Index split(Index box, bool evenly);

  Vector scales_;
  std::vector<double> values_, corners_;
  std::vector<Index> rows_;
  std::vector<Box> boxes_;
};

}  // namespace kernridge
