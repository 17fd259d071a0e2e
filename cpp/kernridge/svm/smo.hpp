// The dual of epsilon-insensitive support vector regression:
//
//   minimise ½·βᵀKβ - yᵀβ + ε·‖β‖₁  subject to  Σβ = 0 and |βᵢ| ≤ boundsᵢ,
//
// by sequential minimal optimisation with the second-order choice of pairs (Fan, Chen and Lin,
// JMLR 6, 2005) and shrinking. One β stands for the usual two multipliers of a row, which halves
// the work of a step.
#pragma once

#include "kernridge/kernels/kernel.hpp"

namespace kernridge {

struct SmoOptions {
  double epsilon = 0.1;
  double tolerance = 1e-3;  // on the largest violation of optimality, in y's units
  Index max_steps = -1;     // negative for no limit
  bool shrinking = true;
  double cache_bytes = 200e6;
};

struct SmoSolution {
  Vector coefficients;
  double intercept = 0;
  Index steps = 0;
  double violation = 0;  // on a gradient computed afresh; above the tolerance only at max_steps
};

SmoSolution solve_smo(const Kernel& kernel, const Points& points, const Vector& y,
                      const Vector& bounds, const SmoOptions& options);

}  // namespace kernridge
