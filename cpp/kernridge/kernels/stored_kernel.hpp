// A kernel matrix that is computed once and kept, for kernels whose entries cost far more than
// reading them back does. Instantiated for float and double; it is always computed in float64.
#pragma once

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/tiles/panels.hpp"

namespace kernridge {

template <class T>
class StoredKernel {
 public:
  // The lower triangle lies in strips of this many rows, each ending with a whole square.
  static constexpr Index kStripRows = 5 * kBlockUnit;

  static double bytes(Index size);

  StoredKernel(const Kernel& kernel, const Points& points);
  // A copy of a matrix with this diagonal.
  StoredKernel(const StoredKernel<double>& whole, const Vector& diagonal);

  // k(points, points)·v, in T's precision.
  Matrix times(ConstView v) const;

  // The rows lie in one strip, and start at a whole panel. In float32 it has been scaled.
  Panels<T> block(Index row, Index rows, Index col, Index cols) const;

 private:
  static Index entries_before(Index strip) {
    return strip * (strip + 1) / 2 * kStripRows * kStripRows;
  }

  Index size_;
  double unit_;  // what a stored 1 stands for
  Buffer<T> storage_;
};

}  // namespace kernridge
