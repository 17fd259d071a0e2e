// An exact fit with an estimate of its error, refined where that would break the promise.
#pragma once

#include "kernridge/accuracy/rounding.hpp"

namespace kernridge {

struct AccurateSolution : ExactSolution {
  // The largest in any prediction, as a share of y's spread. It is infinite if no precision that
  // fits in memory could solve the system.
  double error = kInfinity;
  // What float64 cannot hold of c and b. They are empty unless predicting needs them.
  Matrix low_coefficients = {};
  Vector low_intercept = {};
};

// Throws as solve_exact does, except that with a ridge it tries extended precision in place of a
// ConditioningError. The caller must judge the error that remains.
AccurateSolution solve_accurately(const RidgeSystem& system, ConstView y,
                                  const ExactOptions& options);

// The same from a solution in float64. `factor` applies A⁻¹, and is empty if none is at hand.
AccurateSolution make_accurate(const RidgeSystem& system, ConstView y, const ExactOptions& options,
                               ExactSolution found, LinearMap factor);

}  // namespace kernridge
