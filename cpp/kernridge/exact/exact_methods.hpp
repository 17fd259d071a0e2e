// The ways to solve one system. solve_exact chooses among them.
#pragma once

#include <optional>

#include "kernridge/exact/exact.hpp"
#include "kernridge/linalg/conjugate_gradients.hpp"

namespace kernridge {

// The largest of the residuals' norms, each over that of its column of y.
double worst_ratio(const Vector& residual_norms, const Matrix& y);

// The norm of each residual that rounding alone explains at the coefficients c, given k(x, x) and
// the norms of the targets.
Vector rounding_floor(const Vector& diagonal, const Matrix& c, const Vector& target_norms);

// Each returns nothing when the matrix is singular to working precision, or, for Cholesky,
// indefinite.
std::optional<ExactSolution> solve_by_cholesky(const RidgeSystem&, const Matrix& y, bool intercept);
std::optional<ExactSolution> solve_by_lu(const RidgeSystem&, const Matrix& y, bool intercept);

// For an inverse that may lose more digits than a Cholesky factor would. It is applied to the
// residual until that is no more than rounding. Returns nothing if the residual stays large.
std::optional<ExactSolution> solve_by_inverse(const RidgeSystem&, const Matrix& y, bool intercept,
                                              const LinearMap& inverse, const LinearMap& product,
                                              std::string_view solver);

// Multiplies by the system's matrix. `rough` may be empty, and is described in CgOptions.
struct SystemProduct {
  LinearMap exact, rough = {};
  double rough_error = 0;
};

struct IterativeAttempt {
  ExactSolution solution;
  bool converged;  // to its goals, or as far as rounding lets it
};

// Preconditioned conjugate gradients, which gives up once its cost must exceed `step_budget` steps.
IterativeAttempt solve_by_iteration(const RidgeSystem&, const Matrix& y, const ExactOptions&,
                                    const SystemProduct& product, const LinearMap& precondition,
                                    double step_budget);

}  // namespace kernridge
