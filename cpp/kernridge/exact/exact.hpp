// Solves (K + diag(ridge))·c + b·1 = y, with 1ᵀc = 0 when there is an intercept b.
#pragma once

#include <string_view>

#include "kernridge/exact/ridge_system.hpp"

namespace kernridge {

enum class Solver { automatic, cholesky, mixed, sparse, cg, crossed, state_space };

// "auto", "cholesky", "mixed", "sparse", "cg", "crossed" or "state_space".
Solver solver_named(std::string_view name);

class Cluster;

struct ExactOptions {
  Solver solver = Solver::automatic;
  bool fit_intercept = false;
  double tolerance = 1e-10;
  Index max_steps = 1000;
  double memory_limit = kInfinity;  // bytes
  Cluster* cluster = nullptr;       // used where it saves time
};

struct ExactSolution {
  Matrix coefficients;      // n × targets
  Vector intercept;         // one for each target
  std::string_view solver;  // a Solver's name, or "lu" for an indefinite matrix
  Index steps = 1;
  double residual = 0;  // the largest true relative residual among the targets
  // Rounding stopped an iteration short of its goals, so only the residual bounds its error.
  bool stalled = false;
};

// A relative residual above this means that rounding has reached the predictions.
inline constexpr double kLargestResidual = 1e-4;

// Predictions are held to this multiple of the tolerance, as a share of y's standard deviation.
inline constexpr double kPredictionErrorPerTolerance = 100;

// As far as float64 goes; `solve_accurately` goes on from there. y is n × targets. Throws
// ConditioningError, ConvergenceError or MemoryLimitError sooner than return an answer whose
// residual it has not verified.
ExactSolution solve_exact(const RidgeSystem& system, ConstView y, const ExactOptions& options);

}  // namespace kernridge
