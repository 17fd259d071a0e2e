#pragma once

#include <optional>

#include "kernridge/multipole/summands.hpp"

namespace kernridge::multipole {

// A kernel that depends only on each |xₖ - zₖ| and is largest where they are zero. Its axes are the
// columns that it reads, and its points have only those.
class StationaryKernel {
 public:
  // Nothing if the summand is not of this kind, or reads no column.
  static std::optional<StationaryKernel> of(const Kernel& whole, const Summand& summand,
                                            Index dimension);

  const Kernel& on_sites() const { return kernel_; }
  std::span<const Index> columns() const { return axes_.columns; }
  Index axes() const { return std::ssize(axes_.columns); }
  double peak() const { return peak_; }

  // For each axis, one over the shortest distance in which the kernel changes much.
  std::span<const double> inverse_lengths() const { return axes_.inverse_lengths; }

  // Whether a column holds categories, between which there is nothing to interpolate.
  bool has_categories() const;
  // On a wider box, a grid of samples could step over the peaks of a periodic kernel. Other kernels
  // have their only peak at the origin, which the grids include.
  double widest_sampled_box(int axis) const { return axes_.widest_sampled_boxes[axis]; }

  // The kernel where x - z is the centre plus each column of shifts. The phase of a periodic kernel
  // keeps the digits that this sum would lose.
  Vector values_around(const Vector& centre, const Matrix& shifts) const;
  // For each column of gaps, a bound on the kernel between points that are at least that far apart
  // along every axis.
  Vector bounds_beyond(const Matrix& gaps) const;

 private:
  struct Axes {
    std::vector<Index> columns;
    std::vector<double> inverse_lengths, widest_sampled_boxes;
  };
  StationaryKernel(Kernel kernel, Axes axes);

  Kernel kernel_, envelope_;
  Kernel unshared_;  // in which each metric has columns of its own
  Axes axes_;
  double peak_;
};

}  // namespace kernridge::multipole
