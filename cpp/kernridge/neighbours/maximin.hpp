// The maximin order: each point is the farthest from all before it, so every prefix covers the data
// evenly, and a point's nearest predecessors surround it (Guinness, Technometrics 60, 2018).
#pragma once

#include "kernridge/neighbours/kd_tree.hpp"

namespace kernridge {

class MaximinOrder {
 public:
  // Rounded to powers of two, the spacings form layers, each in the order of the tree.
  enum class Spacings { exact, rounded };
  explicit MaximinOrder(const KdTree& tree, Spacings kind = Spacings::exact);

  static double bytes(Index count) { return 2 * 8 * double(count); }

  // The squared distance from each position to the points before it. The order is by falling
  // spacing, and then by position.
  const std::vector<double>& spacings() const { return spacings_; }

  // Passes the points that come before this one.
  KdTree::Filter before(Index position) const {
    return {spacings_.data(), foremost_.data(), spacings_[position], position};
  }
  // Passes a sample of the points that covers them all at about this squared spacing.
  KdTree::Filter spaced_beyond(double squared_spacing) const {
    return {spacings_.data(), foremost_.data(), squared_spacing, 0};
  }

 private:
  std::vector<double> spacings_;
  std::vector<Index> foremost_;
};

}  // namespace kernridge
