#pragma once

#include "kernridge/base/buffer.hpp"
#include "kernridge/kernels/kernel.hpp"

namespace kernridge {

// A copy of some points in which each packet holds one feature of several of them. One new row then
// meets them at the speed of a block, so a model that answers single rows keeps such a copy.
class TurnedPoints {
 public:
  // Points come in groups of this many: enough independent sums to hide the latency of adding.
  static constexpr Index kGroup = 8 * simd::kLanes;

  // They must be dense.
  explicit TurnedPoints(const Points& points);

  bool has_shape_of(const Points& points) const {
    return points.count == count_ && points.dimension == dimension_;
  }
  static bool can_evaluate(const Kernel& kernel);

  // out[j] = k(x, point first + j) for j < count. `first` is a multiple of kGroup, and `out` has
  // room for whole groups.
  void kernel_row(const Kernel& kernel, const double* x, Index first, Index count, double* out,
                  Buffer<double>& scratch) const;

 private:
  Index count_, dimension_;
  Buffer<double> values_;  // group after group, and within each one feature after feature
};

}  // namespace kernridge
