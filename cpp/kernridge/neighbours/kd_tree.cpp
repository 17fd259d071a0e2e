#include "kernridge/neighbours/kd_tree.hpp"

#include <algorithm>
#include <cmath>

#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/point_subset.hpp"

namespace kernridge {
namespace {

// Scanning this many points takes about as long as choosing between two more boxes.
constexpr Index kLeafSize = 12;
// Leaves are about two thirds full, and there is one other box for each.
constexpr double kBoxesPerPoint = 3.0 / kLeafSize;
// Only points that crowd together over dozens of powers of ten get this deep. From there on boxes
// are halved by count, which bounds the depth of every recursion.
constexpr Index kDeepestHalving = 256;
// Measuring and moving one point at one depth, and each of its coordinates.
constexpr double kFlopsPerMove = 400, kFlopsPerCoordinate = 60;
constexpr Index kBoxesPerTask = 64;

class Search {
 public:
  Search(const KdTree& tree, const double* x, Index count, const KdTree::Filter* filter,
         double squared_hole, std::vector<Neighbour>& found)
      : tree_(tree),
        x_(x),
        count_(count),
        filter_(filter),
        squared_hole_(squared_hole),
        found_(found) {}

  void visit(Index index) {
    if (filter_ && !filter_->passes(filter_->foremost[index])) return;
    const KdTree::Box& box = tree_.boxes()[index];
    if (box.left == 0) return scan(box);
    const double left = tree_.squared_distance_to_box(x_, box.left);
    const double right = tree_.squared_distance_to_box(x_, box.left + 1);
    if (is_in_reach(std::min(left, right))) visit(box.left + (right < left));
    if (is_in_reach(std::max(left, right))) visit(box.left + !(right < left));
  }

 private:
  bool is_in_reach(double squared_distance) const {
    return std::ssize(found_) < count_ || squared_distance < found_.back().squared_distance;
  }

  // Boxes come nearest first, so a new point belongs near the end, and insertion beats a heap.
  void scan(const KdTree::Box& box) {
    const Points points = tree_.points();
    for (Index at = box.first; at < box.end; ++at) {
      if (filter_ && !filter_->passes(at)) continue;
      const double squared_distance = tree_.squared_distance(x_, points.row(at));
      if (squared_distance <= squared_hole_ || !is_in_reach(squared_distance)) continue;
      if (std::ssize(found_) < count_) found_.emplace_back();
      auto place = found_.end() - 1;
      for (; place > found_.begin() && squared_distance < place[-1].squared_distance; --place) {
        *place = place[-1];
      }
      *place = {squared_distance, at};
    }
  }

  const KdTree& tree_;
  const double* x_;
  Index count_;
  const KdTree::Filter* filter_;
  double squared_hole_;
  std::vector<Neighbour>& found_;
};

}  // namespace

KdTree::KdTree(const Points& points, Vector scales)
    : scales_(std::move(scales)),
      values_(points.row(0), points.row(points.count)),
      rows_(every(points.count)),
      boxes_{{0, points.count}} {
  const double depth_flops = flops(size(), points.dimension) / std::log2(double(size()) + 2);
  std::vector<Index> middles;
  for (Index first = 0, depth = 0; first < std::ssize(boxes_); ++depth) {
    const Index count = std::ssize(boxes_) - first, run = ceil_div(count, kBoxesPerTask);
    corners_.resize(2 * boxes_.size() * points.dimension);
    middles.resize(count);
    parallel_for(ceil_div(count, run), depth_flops, [&](Index task) {
      for (Index k = task * run; k < std::min(count, (task + 1) * run); ++k) {
        measure(first + k);
        middles[k] = split(first + k, depth >= kDeepestHalving);
      }
    });
    for (Index k = 0; k < count; ++k) {
      const Box box = boxes_[first + k];
      if (middles[k] == box.end) continue;
      boxes_[first + k].left = std::ssize(boxes_);
      boxes_.push_back({box.first, middles[k]});
      boxes_.push_back({middles[k], box.end});
    }
    first += count;
  }
}

double KdTree::bytes(Index count, Index dimension) {
  const double point = 8 * double(dimension);
  // The lists of boxes grow by doubling.
  return double(count) * (point + sizeof(Index) + 2 * kBoxesPerPoint * (2 * point + sizeof(Box)));
}

double KdTree::flops(Index count, Index dimension) {
  return double(count) * std::log2(double(count) + 2) *
         (kFlopsPerMove + kFlopsPerCoordinate * double(dimension));
}

void KdTree::measure(Index box) {
  const Index dimension = scales_.size();
  double *from = corners_.data() + 2 * box * dimension, *to = from + dimension;
  std::fill_n(from, dimension, kInfinity);
  std::fill_n(to, dimension, -kInfinity);
  for (Index at = boxes_[box].first; at < boxes_[box].end; ++at) {
    for (Index k = 0; k < dimension; ++k) {
      from[k] = std::min(from[k], values_[at * dimension + k]);
      to[k] = std::max(to[k], values_[at * dimension + k]);
    }
  }
}

// Returns the position at which the second half starts, or the box's end for a leaf.
Index KdTree::split(Index box, bool evenly) {
  const auto [first, end, left] = boxes_[box];
  if (end - first <= kLeafSize) return end;
  const Index dimension = scales_.size();
  const double *from = low(box), *to = from + dimension;
  const auto side = [&](Index k) { return (to[k] / 2 - from[k] / 2) * scales_[k]; };
  Index longest = 0;
  for (Index k = 1; k < dimension; ++k) longest = side(k) > side(longest) ? k : longest;

  const double cut = from[longest] / 2 + to[longest] / 2;
  double* const values = values_.data();
  Index middle = first;
  for (Index last = end - 1; !evenly && middle <= last;) {
    if (values[middle * dimension + longest] <= cut) {
      ++middle;
    } else if (values[last * dimension + longest] > cut) {
      --last;
    } else {
      std::swap_ranges(values + middle * dimension, values + (middle + 1) * dimension,
                       values + last * dimension);
      std::swap(rows_[middle++], rows_[last--]);
    }
  }
  return first < middle && middle < end ? middle : (first + end) / 2;
}

void KdTree::nearest(const double* x, Index count, std::vector<Neighbour>& found,
                     const Filter* filter, double squared_hole) const {
  found.clear();
  if (count > 0) Search(*this, x, count, filter, squared_hole, found).visit(0);
}

}  // namespace kernridge
