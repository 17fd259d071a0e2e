// The ways to solve one system. solve_exact chooses among them.
#pragma once

#include <optional>

#include "kernridge/exact/exact.hpp"
#include "kernridge/linalg/conjugate_gradients.hpp"

namespace kernridge {

// Each returns nothing when the matrix is singular to working precision, or, for Cholesky,
// indefinite.
// With `keep_matrix` the residual is checked against a copy, and not against the kernel anew.
std::optional<ExactSolution> solve_by_cholesky(const RidgeSystem&, const Matrix& y, bool intercept,
                                               bool keep_matrix);
std::optional<ExactSolution> solve_by_lu(const RidgeSystem&, const Matrix& y, bool intercept);

struct IterativeAttempt {
  ExactSolution solution;
  bool converged;
};

// Preconditioned conjugate gradients, which gives up once its cost must exceed `step_budget` steps.
IterativeAttempt solve_by_iteration(const RidgeSystem&, const Matrix& y, const ExactOptions&,
                                    const LinearMap& precondition, double step_budget);

}  // namespace kernridge
