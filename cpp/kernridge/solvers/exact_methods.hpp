// The ways to solve one system. solve_exact chooses among them.
#pragma once

#include <optional>

#include "kernridge/linalg/conjugate_gradients.hpp"
#include "kernridge/solvers/exact.hpp"

namespace kernridge {

// Each returns nothing when the matrix is singular to working precision, or, for Cholesky,
// indefinite.
std::optional<ExactSolution> solve_by_cholesky(const RidgeSystem&, const Matrix& y, bool intercept);
std::optional<ExactSolution> solve_by_lu(const RidgeSystem&, const Matrix& y, bool intercept);

struct IterativeAttempt {
  ExactSolution solution;
  bool converged;
};

// Preconditioned conjugate gradients, which gives up once its cost must exceed `step_budget` steps.
IterativeAttempt solve_by_iteration(const RidgeSystem&, const Matrix& y, const ExactOptions&,
                                    const LinearMap& precondition, double step_budget);

}  // namespace kernridge
