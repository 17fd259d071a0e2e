// A kernel matrix multiplied in float32 without being stored, in about a third of the time. It can
// steer an iteration whose residuals are found in float64.
#pragma once

#include <optional>

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/tiles/panels.hpp"

namespace kernridge {

class SingleKernel {
 public:
  // It serves dense points, and an rbf, Laplacian or Matérn kernel with any constant factor or
  // term.
  static bool serves(const Kernel& kernel, const Points& points);
  // How far the points lie from their centre, in length scales, as a root mean square. Rounding
  // them moves an entry by about so many roundings.
  static double radius(const Kernel& kernel, const Points& points);
  static double product_flops(const Kernel& kernel, const Points& points, Index columns);
  static double bytes(const Points& points);

  SingleKernel(const Kernel& kernel, const Points& points);

  // About k(points, points)·v.
  Matrix times(ConstView v) const;

 private:
  const Kernel& kernel_;
  Points points_;
  Buffer<float> storage_;
  Panels<float> scaled_;
};

}  // namespace kernridge
