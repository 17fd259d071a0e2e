// A kernel with a derivative in either argument or in both, in time linear in the dimension.
//
// Everything rests on one function of x: h(x) = w₀·k(x, z) + Σ wₖ·∂k(x, z)/∂zₖ. Its value comes
// from one pass up the kernel's tree in dual numbers, and its gradient from one pass down.
#pragma once

#include <vector>

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/tiles/panels.hpp"

namespace kernridge::slopes {

// One number for each row of a panel.
using Lanes = Eigen::Array<double, kPanelRows, 1>;

// A number, and its derivative along the direction at z.
struct Dual {
  Lanes value, change;
};

class SmoothKernel {
 public:
  // The kernel's column j stands for the coordinate left[j] of x, and right[j] of z.
  SmoothKernel(const Kernel& kernel, const std::vector<Index>& left,
               const std::vector<Index>& right, Index dimension);

  Index dimension() const { return dimension_; }
  double flops_per_pair() const;

  // For one thread.
  struct Scratch {
    explicit Scratch(const SmoothKernel& kernel);
    std::vector<Dual> sums, sum_pulls, steps, slopes, pulls;
  };

  // Adds h(x) to found[0], and with `with_gradient` its gradient to the rest. Each lane has its own
  // z and w.
  void add(const double* x, const Lanes* z, const Lanes* w, bool with_gradient, Scratch& scratch,
           Lanes* found) const;

 private:
  // What is summed over coordinates. The two squares are xₖ² and zₖ².
  enum class Term { gap, dot, left_square, right_square, manhattan, mismatch, periodic, chi2 };
  struct Coordinate {
    Index left, right;
    double scale, frequency;
  };
  struct Sum {
    Term term;
    std::vector<Coordinate> coordinates;
  };
  // The tree, in which every step has at most two operands, and they stand before it.
  struct Step {
    enum Kind { read, constant, profile, inverse_power, plus, times } kind;
    Index first = 0, second = 0;
    Node node = {};
  };

  Index push(Step step);
  Index push_constant(double value);
  Index push_sum(Term term, const std::vector<Coordinate>& coordinates);
  Index push_metric(MetricKind kind, const std::vector<Coordinate>& coordinates);
  void ascend(Scratch& scratch) const;
  void descend(const Lanes& of_value, Scratch& scratch) const;
  template <class Visit>
  static void for_each_term(const Sum& sum, const double* x, const Lanes* z, const Visit& visit);

  Index dimension_;
  std::vector<Sum> sums_;
  std::vector<Step> steps_;
};

}  // namespace kernridge::slopes
