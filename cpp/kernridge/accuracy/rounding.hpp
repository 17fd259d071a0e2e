// How far rounding moves the predictions of a fit in the dual.
//
// The kernel's entries, the factorisation and the sum Σ cᵢ·k(xᵢ, x) all round. Together they act as
// noise in y of about eps·k·‖c‖ a row. The prediction at x is wᵀy for the weights w = A⁻¹kₓ, so it
// takes ‖w‖ times that noise. No x has ‖w‖² above k(x, x) times the largest λ/(λ + α)² over K's
// eigenvalues, which is at most 1/4α, and at most one over A's least eigenvalue.
#pragma once

#include "kernridge/exact/exact.hpp"
#include "kernridge/linalg/conjugate_gradients.hpp"

namespace kernridge {

// The largest error in a prediction that a fit aims for, as a share of y's spread.
double promised_error(double tolerance);

// Each column's standard deviation, or its size where it is constant, or 1 for zeros. It is never
// so small that y's own last digit would break the default promise.
Vector target_spreads(ConstView y);

// For each point, a size whose root, times that of another point, bounds the kernel between them.
Vector kernel_sizes(const RidgeSystem& system);

// The estimate for one system, as a share of the spread, for the target where that is largest. It
// starts cautious and cheap, and measuring sharpens it.
class Rounding {
 public:
  // y must outlive it.
  Rounding(Vector kernel_sizes, const Vector& ridge, ConstView y);

  const Vector& spreads() const { return spreads_; }
  // The largest norm among the columns, each in units of its target's spread. It may be NaN.
  double longest(ConstView columns) const;
  // What noise of size one in every row can do to a prediction.
  double sensitivity() const;

  // What predicting in float64 would add to the error.
  double of_sums(const Matrix& c) const;
  // The error of a solve in float64 that gave these coefficients.
  double of_solve(const Matrix& c) const;
  // The most that a residual can move a prediction, given its norm over that of `right_side`.
  double of_residual(double relative, ConstView right_side) const;

  // A ridge no longer bounds the eigenvalues, but large coefficients betray a small one.
  void allow_for_indefinite(const Matrix& c);
  // Compares a few rows of the system with their values in extended precision.
  void measure_noise(const RidgeSystem& system, const ExactSolution& found, bool iterated);
  // The least that `of_solve` could be after `measure_gain`.
  double at_best(const Matrix& c) const;
  // Finds the least eigenvalue by inverse iteration. Returns whether it stands clear of the
  // rounding in the matrix, without which `solve` cannot refine.
  bool measure_gain(const LinearMap& solve);

 private:
  double gain() const;                         // the largest ‖w‖
  Vector term_lengths(const Matrix& c) const;  // √k·‖c‖ for each target
  double largest_unit(const Matrix& c) const;  // eps·k·‖c‖

  ConstView y_;
  Vector spreads_, roots_;
  double largest_root_, least_eigenvalue_;
  double in_sums_, in_solve_;  // the noise, in units of eps·k·‖c‖
};

}  // namespace kernridge
